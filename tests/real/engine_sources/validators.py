"""Puts a request through an engine's own validation, as far as that goes with no model.

It stands for a text model with a large context, served with default flags. The chat template, the
tokenizer, tool parsers, grammar compilers and the scheduler do not run, so their refusals are not
seen.
"""

import copy
import functools
import importlib
import inspect
import logging
import typing
from collections.abc import Iterator
from types import SimpleNamespace

from lazy_source import SourceError
from pydantic import BaseModel, TypeAdapter
from release import fields_of

VOCABULARY = 1 << 18
CONTEXT = 1 << 20
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"


class Unset(SimpleNamespace):
    """A part of the server whose options are off, but for those given."""

    def __getattr__(self, name):
        return None


def drain(value):
    """Pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | Iterator):
        for item in value:
            drain(item)


def names_of(model):
    return {name for key, field in model.model_fields.items() for name in (key, field.alias or key)}


def models_in(annotation):
    if inner := typing.get_args(annotation):
        return [model for part in inner for model in models_in(part)]
    return [annotation] if isinstance(annotation, type(BaseModel)) else []


def unread(body, request, prefix=""):
    """The fields of the body that the request has no place for, as dotted paths."""
    if isinstance(body, list) and isinstance(request, list):
        pairs = zip(body, request, strict=False)
        return {name for item, read in pairs for name in unread(item, read, prefix)}
    if not (isinstance(body, dict) and isinstance(request, BaseModel)):
        return set()
    known = names_of(type(request))
    found = {prefix + name for name in body if name not in known}
    for name in body.keys() & type(request).model_fields.keys():
        found |= unread(body[name], getattr(request, name), f"{prefix}{name}.")
    return found


class Validator:
    def __init__(self, release):
        self.release = release
        logging.disable()

    def judge(self, route, body):
        """(Why it is refused or None, the fields that are ignored)."""
        if route not in self.models:
            raise SourceError(f"no validator is known for {route}")
        try:
            request = self.models[route].validate_python(copy.deepcopy(body))
            ignored = self.ignored(route, body, request)
            self.go_on(route, request)
        except self.refusals as error:
            return " ".join(str(error).partition("For further information")[0].split())[:300], set()
        except Exception as error:  # likely our stand-ins' fault, so never a refusal
            raise SourceError(f"validation broke with {error!r}") from error
        return None, ignored

    def ignored(self, route, body, request):
        return unread(body, request)

    def field_names(self):
        """Those of every route, and dotted, those one level down."""
        found = set()
        for model in (m for union in self.classes.values() for m in models_in(union)):
            found |= names_of(model)
            for key, field in model.model_fields.items():
                found |= {f"{key}.{n}" for m in models_in(field.annotation) for n in names_of(m)}
        return found

    @functools.cached_property
    def models(self):
        return {route: TypeAdapter(model) for route, model in self.classes.items()}


class Vllm(Validator):
    """The request model, its token limits, to_sampling_params() and SamplingParams.verify()."""

    def __init__(self, release):
        super().__init__(release)
        self.refusals = (ValueError, importlib.import_module("vllm.exceptions").VLLMValidationError)
        limit = self.default_of("ModelConfig", "max_logprobs")
        self.config = Unset(
            max_logprobs=limit, max_model_len=CONTEXT, get_vocab_size=lambda: VOCABULARY
        )
        # A default server has no logits processors to ask, and looking for them needs torch.
        sampling = importlib.import_module("vllm.sampling_params").SamplingParams
        sampling._validate_logits_processors = lambda *_: None

    def default_of(self, config, field):
        default = fields_of(self.release.definition(config, "config/")[1])[field].value
        for keyword in getattr(default, "keywords", []):  # Field(default=...)
            default = keyword.value if keyword.arg == "default" else default
        return default.value

    @functools.cached_property
    def classes(self):
        load = functools.partial(self.release.load, under="entrypoints/")
        return {
            CHAT: load("ChatCompletionRequest"),
            COMPLETIONS: load("CompletionRequest"),
            "/tokenize": load("TokenizeCompletionRequest") | load("TokenizeChatRequest"),
            "/detokenize": load("DetokenizeRequest"),
        }

    def go_on(self, route, request):
        drain(getattr(request, "messages", None))
        request.build_tok_params(self.config)
        if route in (CHAT, COMPLETIONS):
            limits = (getattr(request, "max_completion_tokens", None), request.max_tokens, CONTEXT)
            params = request.to_sampling_params(next(n for n in limits if n is not None), {})
            # With no configuration for structured outputs, no grammar is compiled.
            given = {"model_config": self.config, "tokenizer": range(VOCABULARY)}
            params.verify(**{p: given.get(p) for p in inspect.signature(params.verify).parameters})


class Sglang(Validator):
    """The request model, the route's _validate_request(), and SamplingParams' own checks."""

    refusals = (ValueError,)

    def __init__(self, release):
        super().__init__(release)
        self.chat = self.handler("OpenAIServingChat")
        self.completions = self.handler("OpenAIServingCompletion")
        self.sampling = release.load("SamplingParams", "sampling/")

    def handler(self, name):
        real = self.release.load(name, "entrypoints/openai/")
        options = Unset(context_length=CONTEXT, vocab_size=VOCABULARY)
        # Later versions read the launch arguments through these.
        vars(inspect.getmodule(real)).update(get_model=lambda: options, get_serving=lambda: options)
        handler = object.__new__(type(name, (real,), {"__getattr__": Unset.__getattr__}))
        handler.tokenizer_manager = Unset(server_args=options, model_config=options)
        return handler

    @functools.cached_property
    def classes(self):
        load = functools.partial(self.release.load, under="entrypoints/openai/")
        tokens = {"/tokenize": load("TokenizeRequest"), "/detokenize": load("DetokenizeRequest")}
        return {
            CHAT: load("ChatCompletionRequest"),
            COMPLETIONS: load("CompletionRequest"),
            **tokens,
            **{"/v1" + route: model for route, model in tokens.items()},
        }

    def ignored(self, route, body, request):
        found = unread(body, request)
        if route.endswith("/tokenize") and request.messages is not None:  # it passes them on
            found &= unread(body, request.to_chat_completion_request())
        return found

    def go_on(self, route, request):
        if route.endswith("/tokenize") and request.messages is not None:
            route, request = CHAT, request.to_chat_completion_request()
        if route not in (CHAT, COMPLETIONS):
            return
        if why := (self.chat if route == CHAT else self.completions)._validate_request(request):
            raise ValueError(why)
        if route == CHAT:
            values = request.to_sampling_params(stop=request.stop, model_generation_config={})
        else:
            values = self.completions._build_sampling_params(request)
        params = self.sampling(**values)
        params.normalize(Unset(encode=lambda text, **_: list(text)))
        params.verify(VOCABULARY)


VALIDATORS = {"vllm": Vllm, "sglang": Sglang}
