"""Holds the claims against what every version said of them."""

import re
from collections import defaultdict


class Verdicts:
    """Violations and notes, each once, with the versions that it is true of."""

    def __init__(self, claims, surveys):
        self.claims, self.surveys = claims, surveys
        self.violations, self.notes = defaultdict(list), defaultdict(list)
        for found in surveys:
            for error in found.errors:
                self.add(self.violations, error, [found])
        self.judge_requests()
        self.judge_names()
        self.judge_log()

    @staticmethod
    def add(findings, text, surveys):
        for found in surveys:
            if found.version not in findings[text]:
                findings[text].append(found.version)

    def need_every(self, text, holds):
        self.add(self.violations, text, [found for found in self.surveys if not holds(found)])

    def need_one(self, text, holds):
        lacking = [found for found in self.surveys if not holds(found)]
        self.add(self.violations if lacking == self.surveys else self.notes, text, lacking)

    def judge_requests(self):
        requests, excused = self.claims.get("requests", []), self.claims.get("may_ignore", [])
        first_with = {}  # a hundred requests with one fault make one line
        for found in self.surveys:
            for index, (sent, answer) in enumerate(zip(requests, found.requests, strict=False)):
                refusal, ignored = answer or (None, set())
                route = sent["route"]
                if refusal:
                    cause = (route, re.sub(r"input_value=.*", "", refusal))
                    text = f"{route} refuses requests[{index}]: {refusal}"
                    self.add(self.violations, first_with.setdefault(cause, text), [found])
                for name in sorted(ignored):
                    allowed = name in excused or name in sent.get("may_ignore", [])
                    findings = self.notes if allowed else self.violations
                    self.add(findings, f"{route} ignores the field {name}", [found])
        for name in excused + [name for sent in requests for name in sent.get("may_ignore", [])]:
            if not any(name in found.request_fields for found in self.surveys):
                self.add(self.violations, f"may_ignore: no request has {name}", self.surveys)
        for index, sent in enumerate(self.claims.get("refused", [])):
            self.need_one(
                f"{sent['route']} does not refuse refused[{index}]",
                lambda found, i=index: found.refused and found.refused[i] and found.refused[i][0],
            )

    def judge_names(self):
        for metric in self.claims.get("metrics", []):
            self.need_every(f"no metric is named {metric}", lambda f, m=metric: m in f.metrics)
        for metric, labels in self.claims.get("labels", {}).items():
            for label in labels:
                self.need_one(
                    f"{metric} has no label {label}",
                    lambda found, m=metric, name=label: name in found.labels.get(m, ()),
                )
        for path in self.claims.get("fields", []):
            self.need_one(
                f"/server_info has no field {path}",
                lambda found, path=path: found.fields.issuperset(path.split(".")),
            )
        for found in self.surveys:
            for name in sorted(found.kv_dtypes - set(self.claims.get("kv_dtypes", []))):
                self.add(self.violations, f"our table lacks the cache type {name}", [found])

    def judge_log(self):
        settings = defaultdict(list)
        for rule in self.claims.get("log_rules", []):
            setting, pattern = rule["setting"], rule["pattern"]
            settings[setting].append(pattern)
            self.need_one(
                f"no line matches the {setting} rule {pattern}",
                lambda found, pattern=pattern: found.logged.get(pattern),
            )
            newest = [found for found in self.surveys if found.logged.get(pattern)][-1:]
            for found in newest:
                self.add(self.notes, f"{found.logged[pattern]} can match {pattern}", [found])
        for setting, patterns in settings.items():
            if setting not in self.claims.get("may_lack", []):
                self.need_every(
                    f"no rule finds {setting} in the log",
                    lambda found, patterns=patterns: any(map(found.logged.get, patterns)),
                )
        for mark in self.claims.get("log_marks", []):
            self.need_one(
                f"no line has the mark {mark!r}",
                lambda found, mark=mark: found.logged.get(re.escape(mark)),
            )
