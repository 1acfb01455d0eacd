"""What one version of an engine says to each claim. It loads the engine, so it needs a process."""

import re
from dataclasses import dataclass, field

import lazy_source
import names
from log_patterns import where_logged
from log_templates import Log
from release import Release
from validators import VALIDATORS


@dataclass
class Survey:
    version: str
    requests: list = field(default_factory=list)  # (refusal, ignored fields), or None if unknown
    refused: list = field(default_factory=list)
    request_fields: set = field(default_factory=set)
    metrics: set = field(default_factory=set)
    labels: dict = field(default_factory=dict)
    fields: set = field(default_factory=set)
    logged: dict = field(default_factory=dict)  # pattern: place or None
    kv_dtypes: set = field(default_factory=set)
    errors: list = field(default_factory=list)

    def attempt(self, what, function, *arguments):
        try:
            return function(*arguments)
        except (lazy_source.SourceError, Exception) as error:
            why = error if isinstance(error, lazy_source.SourceError) else repr(error)
            self.errors.append(f"{what} could not be checked: {why}")
            return None


def ask_requests(found, release, claims):
    validator = VALIDATORS[release.engine](release)
    found.request_fields = validator.field_names()
    for key, answers in (("requests", found.requests), ("refused", found.refused)):
        for index, sent in enumerate(claims.get(key, [])):
            what = f"{key}[{index}]"
            answers.append(found.attempt(what, validator.judge, sent["route"], sent["body"]))


def ask_names(found, release, claims):
    found.metrics = {m for m in claims.get("metrics", []) if names.metric_definitions(release, m)}
    found.labels = {m: names.labels_of(release, m) for m in claims.get("labels", {})}
    if claims.get("fields"):
        found.fields = names.status_fields(release)
    if "kv_dtypes" in claims:
        found.kv_dtypes = names.cache_types(release)


def ask_log(found, release, claims):
    log = Log(release)
    patterns = [rule["pattern"] for rule in claims.get("log_rules", [])]
    for pattern in patterns + [re.escape(mark) for mark in claims.get("log_marks", [])]:
        found.logged[pattern] = found.attempt(f"pattern {pattern}", where_logged, log, pattern)


def survey(engine, version, claims):
    release, found = Release(engine, version), Survey(version)
    lazy_source.install(release.folder, engine)
    if any(claims.get(key) for key in ("requests", "refused", "may_ignore")):
        found.attempt("requests", ask_requests, found, release, claims)
    found.attempt("names", ask_names, found, release, claims)
    if claims.get("log_rules") or claims.get("log_marks"):
        found.attempt("the log", ask_log, found, release, claims)
    return found
