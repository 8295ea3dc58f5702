"""`ingot.Generator` and `ingot chat`, on small decoders with seeded or chosen weights."""

import collections
import json

import ingot
import numpy as np
import onnx
import pytest

from support.bodies import branch
from support.command import ingot_error, run_ingot
from support.graphs import Graph
from support.targets import CPU, onnx_runtime

WORDS, WIDTH = 50, 32
PAST = ["past_key_values.0.key", "past_key_values.0.value"]


def decoder_inputs(g):
    ids = g.input("batch", "new", dtype=np.int64, name="input_ids")
    return ids, [g.input("batch", 1, "past", WIDTH, name=name) for name in PAST]


def decoder_model(g, logits, keys, values):
    return g.model(**{"logits": logits, "present.0.key": keys, "present.0.value": values})


def concatenating_decoder():
    """As optimum writes it: plain operators, positions, and a cache that grows by Concat."""
    g = Graph()
    ids, past = decoder_inputs(g)
    positions = g.input("batch", "new", dtype=np.int64, name="position_ids")
    x = g.Gather(g.weights(WORDS, WIDTH), ids) + g.Gather(g.weights(700, WIDTH), positions)
    q, k, v = (g.Unsqueeze(x @ g.weights(WIDTH, WIDTH, scale=0.3), [1]) for _ in range(3))
    keys, values = g.Concat(past[0], k, axis=2), g.Concat(past[1], v, axis=2)
    places = g.Range(0, g.Gather(g.Shape(keys), 2), 1)
    own_places = g.Range(g.Gather(g.Shape(past[0]), 2), g.Gather(g.Shape(keys), 2), 1)
    given = g.input("batch", "total", dtype=np.int64, name="attention_mask")
    is_token = g.Unsqueeze(g.cast(given, np.bool_), [1, 2])
    mask = g.Where(g.And(g.LessOrEqual(places, g.Unsqueeze(own_places, [1])), is_token), 0.0, -1e9)
    attended = g.Softmax(q @ g.Transpose(keys, perm=[0, 1, 3, 2]) + mask) @ values
    return decoder_model(g, g.Squeeze(attended, [1]) @ g.weights(WIDTH, WORDS), keys, values)


def grouped_decoder():
    """As onnxruntime-genai's builder writes it: lengths come from the mask."""
    g = Graph()
    ids, past = decoder_inputs(g)
    mask = g.input("batch", "total", dtype=np.int64, name="attention_mask")
    x = g.Gather(g.weights(WORDS, WIDTH), ids)
    q, k, v = (x @ g.weights(WIDTH, heads * WIDTH) for heads in (2, 1, 1))
    last = g.cast(g.ReduceSum(mask, [1], keepdims=0) - 1, np.int32)
    total = g.cast(g.Gather(g.Shape(mask), 1), np.int32)
    attributes = {"num_heads": 2, "kv_num_heads": 1, "domain": "com.microsoft"}
    y, keys, values = g.GroupQueryAttention(q, k, v, *past, last, total, outputs=3, **attributes)
    return decoder_model(g, y @ g.weights(2 * WIDTH, WORDS), keys, values)


def bigram_decoder(table):
    """Row i of `table` has the logits after token i."""
    g = Graph()
    ids, past = decoder_inputs(g)
    new = g.Unsqueeze(g.Gather(g.weights(len(table), WIDTH), ids), [1])
    keys, values = (g.Concat(cache, new, axis=2) for cache in past)
    return decoder_model(g, g.Gather(np.float32(table), ids), keys, values)


def counter(target=CPU, **options):
    """Continues i with i + 1."""
    return ingot.Generator(
        target.build(bigram_decoder(np.roll(np.eye(WORDS), 1, axis=1))), **options
    )


def greedy_without_a_cache(model, text, count):
    run, text = onnx_runtime(model), list(text)
    for _ in range(count):
        feed = {name: np.zeros((1, 1, 0, WIDTH), np.float32) for name in PAST}
        feed["input_ids"] = np.array([text])
        feed["position_ids"] = np.arange(len(text))[None]
        feed["attention_mask"] = np.ones((1, len(text)), np.int64)
        logits = run({given.name: feed[given.name] for given in model.graph.input})["logits"]
        text.append(int(logits[0, -1].argmax()))
    return text[-count:]


@pytest.mark.parametrize("make", [concatenating_decoder, grouped_decoder])
@pytest.mark.parametrize("length", [1, 7, 600])
def test_greedy_tokens_are_onnx_runtimes_over_two_turns(exact_target, g, make, length):
    model = make()
    generator = ingot.Generator(exact_target.build(model))
    prompt = g.random.integers(WORDS, size=length)
    first = list(generator.generate(prompt, 8))
    assert first == greedy_without_a_cache(model, prompt, 8)
    second = list(generator.generate([3, 4], 8))
    assert second == greedy_without_a_cache(model, [*prompt, *first, 3, 4], 8)
    generator.reset()
    assert list(generator.generate(prompt, 8)) == first


@pytest.mark.parametrize("make", [concatenating_decoder, grouped_decoder])
def test_a_batch_gives_each_prompt_its_own_answer_and_keeps_the_text(exact_target, g, make):
    model = make()
    generator = ingot.Generator(exact_target.build(model), max_length=303)
    text = [5, *generator.generate([5], 2)]
    prompts = [g.random.integers(WORDS, size=length) for length in (4, 300, 1, 9)]
    expected = [greedy_without_a_cache(model, prompt, 6) for prompt in prompts]
    expected[1] = expected[1][:3]
    assert generator.generate_batch(prompts, 6) == expected
    stop = expected[0][1]
    cut = [answer[: answer.index(stop) + 1] if stop in answer else answer for answer in expected]
    assert generator.generate_batch(prompts, 6, stop_tokens=[stop]) == cut
    assert list(generator.generate([], 3)) == greedy_without_a_cache(model, text, 3)


def test_a_batch_is_padded_only_where_the_model_can_hide_that():
    assert counter().generate_batch([[1, 2], [7, 8]], 2) == [[3, 4], [9, 10]]
    assert counter().generate_batch([]) == []
    with pytest.raises(ingot.Error, match="different lengths need.*attention_mask"):
        counter().generate_batch([[1, 2], [7]])
    with pytest.raises(ingot.Error, match="from 1 to max_length"):
        counter().generate_batch([[1], []])


def test_banned_tokens_are_never_chosen(target):
    generator = ingot.Generator(target.build(bigram_decoder([[0, 2, 1], [0, 2, 1], [1, 2, 0]])))
    assert list(generator.generate([0], 3, banned_tokens=[1])) == [2, 0, 2]
    assert list(generator.generate([], 2)) == [1, 1]
    with pytest.raises(ingot.Error, match="each is banned"):
        list(generator.generate([], banned_tokens=[0, 1, 2]))


def merged_encoder_decoder():
    """Continues i with i plus the encoder's number. As in optimum's merged decoders, only the first
    run gives the encoder's cache."""
    g = Graph()
    ids, past = decoder_inputs(g)
    cached = g.input("batch", 1, "frames", 1, name="past_key_values.0.encoder.key")
    encoded = g.input("batch", "encoded", 1, name="encoder_hidden_states")
    is_later = g.input(1, dtype=np.bool_, name="use_cache_branch")
    empty = np.zeros((0, 1, 1, 1), np.float32)
    step = branch(
        g,
        is_later,
        lambda: g.ReduceSum(cached, keepdims=0),
        lambda: g.ReduceSum(encoded, keepdims=0),
    )
    present = branch(g, is_later, lambda: g.Identity(empty), lambda: g.Unsqueeze(encoded, [1]))
    new = g.Unsqueeze(g.Gather(g.weights(WORDS, WIDTH), ids), [1])
    keys, values = (g.Concat(cache, new, axis=2) for cache in past)
    logits = g.Gather(np.eye(WORDS, dtype=np.float32), ids + g.cast(step, np.int64))
    outputs = {"logits": logits, "present.0.key": keys, "present.0.value": values}
    return g.model(**outputs, **{"present.0.encoder.key": present})


def test_an_encoder_decoder_keeps_the_cache_of_its_first_run(exact_target):
    generator = ingot.Generator(exact_target.build(merged_encoder_decoder()))
    with pytest.raises(ingot.Error, match="needs the input .encoder_hidden_states"):
        generator.generate([1])
    for parts in ([1, 2], [4]):
        generator.reset({"encoder_hidden_states": np.float32(parts).reshape(1, -1, 1)})
        step = sum(parts)
        assert list(generator.generate([9, 9, 1], 3)) == [1 + step, 1 + 2 * step, 1 + 3 * step]
        assert list(generator.generate([5, 5, 2], 1)) == [2 + step]


def test_ends_at_a_stop_token_or_when_full_and_goes_on_from_what_was_taken(target):
    generator = counter(target, max_length=9)
    assert list(generator.generate([1], stop_tokens={3, 7})) == [2, 3]
    abandoned = generator.generate([])
    assert next(abandoned) == 4
    assert list(generator.generate([])) == [5, 6, 7, 8, 9]
    with pytest.raises(ingot.Error, match="outdated"):
        next(abandoned)


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        ({"top_k": 3}, [0, 4 / 9, 2 / 9, 3 / 9]),
        ({"top_p": 0.65}, [0, 4 / 7, 0, 3 / 7]),
        ({"top_k": 2, "top_p": 0.5}, [0, 1, 0, 0]),
    ],
)
def test_samples_follow_their_distribution_and_their_seed(exact_target, options, shares):
    generator = ingot.Generator(
        exact_target.build(bigram_decoder(np.log([[0.1, 0.4, 0.2, 0.3]] * 4)))
    )
    options = {"temperature": 1.0, "seed": 5, **options}
    tokens = list(generator.generate([0], 1500, **options))
    counts = collections.Counter(tokens)
    assert [counts[token] / 1500 for token in range(4)] == pytest.approx(shares, abs=0.04)
    assert set(counts) == set(np.flatnonzero(shares))
    assert list(generator.generate([], 20, **options)) == tokens[:20]


@pytest.mark.parametrize("options", [{"top_k": 7}, {"top_p": 0.3}, {"top_k": 40, "top_p": 0.5}])
def test_a_large_vocabulary_is_cut_at_the_right_token_among_ties(exact_target, g, options):
    logits = np.float32(np.round(g.random.standard_normal(50_001) * 4) / 4 * 3)
    ids, past = decoder_inputs(g)
    new = g.Unsqueeze(g.Gather(g.weights(1, WIDTH), ids * 0), [1])
    caches = (g.Concat(cache, new, axis=2) for cache in past)
    model = decoder_model(g, g.Gather(logits[None], ids * 0), *caches)
    ranked = np.argsort(-logits, kind="stable")[: options.get("top_k")]
    shares = np.cumsum(np.exp(np.float64(logits[ranked])))
    kept = ranked[: np.searchsorted(shares, options.get("top_p", 1) * shares[-1]) + 1]
    generator = ingot.Generator(exact_target.build(model))
    assert set(generator.generate([0], 600, temperature=1.0, **options)) == set(kept)


def test_the_last_position_gives_its_token_before_the_next_one_fails(exact_target):
    model = concatenating_decoder()
    generator = ingot.Generator(exact_target.build(model), max_length=800)
    prompt, tokens = [1] * 690, []
    with pytest.raises(ingot.Error, match="out of range"):
        tokens.extend(generator.generate(prompt))
    assert tokens == greedy_without_a_cache(model, prompt, 11)


def test_errors_leave_the_text_as_it_was(exact_target):
    model = concatenating_decoder()
    generator = ingot.Generator(exact_target.build(model), max_length=800)
    with pytest.raises(ingot.Error, match="at least one token"):
        generator.generate([])
    text = [1, 2, *generator.generate([1, 2], 2)]
    for prompt, options, message in [
        ([1] * 797, {}, "797 tokens after 4 earlier ones is past max_length"),
        ([1] * 750, {}, "out of range"),  # The model has only 700 positions.
        ([WORDS], {}, "an integer from 0 to 49, not 50"),
        ([-1], {}, "not -1"),
        ("text", {}, "a list of tokens"),
        ([1], {"temperature": -1}, "temperature"),
        ([1], {"top_p": 0}, "top_p"),
    ]:
        with pytest.raises(ingot.Error, match=message):
            generator.generate(prompt, **options)
    assert list(generator.generate([], 5)) == greedy_without_a_cache(model, text, 5)


def test_other_models_and_nan_are_refused(target, g):
    ids = g.input("batch", "new", dtype=np.int64, name="input_ids")
    with pytest.raises(ingot.Error, match="export it with its KV cache"):
        ingot.Generator(CPU.build(g.model(logits=g.Gather(g.weights(4, 4), ids))))
    generator = ingot.Generator(target.build(bigram_decoder([[0, np.nan], [0, 1]])))
    with pytest.raises(ingot.Error, match="the logit nan"):
        list(generator.generate([0]))


@pytest.fixture
def folder(tmp_path):
    """A model that answers "hello" with "good day", and anything else with "what"."""
    tokenizers = pytest.importorskip("tokenizers")
    words = ["?", "<end>", "hello", "good", "day", "what"]
    follower = {"hello": "good", "good": "day", "day": "<end>", "what": "<end>", "?": "what"}
    table = [[word == follower.get(last, "good") for word in words] for last in words]
    onnx.save(bigram_decoder(table), tmp_path / "model.onnx")
    vocabulary = {word: number for number, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["<end>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    template = (
        "{% for m in messages %}{{ m.content }} {{ eos_token if m.role != 'user' }}{% endfor %}"
    )
    settings = {"eos_token": {"content": "<end>"}, "chat_template": template}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings), "utf-8-sig")
    return tmp_path


def test_chat_answers_a_prompt_or_each_line(folder):
    def chat(*flags, **options):
        return run_ingot("chat", folder, "--device", "cpu", *flags, **options)

    assert chat("--prompt", "hello").stdout == "good day\n"
    assert chat(input="hello\r\n\nother\nhello").stdout == "good day\nwhat\ngood day\n"
    assert chat("--prompt", "<end>").stdout == "what\n", "a user's text is no special token"
    assert "reached --max-new-tokens" in chat("--prompt", "hello", "--max-new-tokens", 1).stderr
    result = chat("--max-length", 9, input="hello\n" + "hello " * 9 + "\nhello\n", status=1)
    assert result.stdout == "good day\ngood day\n"
    assert "past max_length" in result.stderr


def test_chat_names_what_is_wrong_with_a_folder(folder):
    def error():
        return ingot_error("chat", folder, "--device", "cpu", "--prompt", "hello")

    (folder / "chat_template.jinja").write_text("{{ messages.append(1) }}")
    assert "unsafe" in error()
    (folder / "chat_template.jinja").write_text("{{ raise_exception('no system message') }}")
    assert "refuses the conversation: no system message" in error()
    (folder / "model.onnx").unlink()
    assert "has none of model.onnx" in error()
    (folder / "tokenizer.json").write_text("{")
    assert "tokenizer.json" in error()
