"""Configs as they are read without the models extra."""

import json
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explorer.model.errors import InputError
from explorer.model.problem import Problem
from explorer.model.workload import ReadOptions, Use
from explorer.readers import formats
from explorer.readers.models.keys import ALIASES
from tests.outside import ABSENT, SAMPLES

PUBLIC = SAMPLES / "public"
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=100)
DENSE = {
    "model_type": "llama",
    "hidden_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "intermediate_size": 160,
    "vocab_size": 1000,
    "torch_dtype": "bfloat16",
}
SPARSE = DENSE | {"n_routed_experts": 16, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
LATENT = DENSE | {"kv_lora_rank": 20, "qk_nope_head_dim": 6, "qk_rope_head_dim": 4, "v_head_dim": 7}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "config.json"

    def read(config, tokens=(5,), **options):
        path.write_text(config if isinstance(config, str) else json.dumps(config))
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "transformers", None)
            return formats.read_shapes(path, ReadOptions(tokens=tokens, **options))

    return read


def sizes(shapes):
    return {use.name: (use.problem.m, use.problem.n, use.problem.k, use.count) for use in shapes.uses}


def biased(shapes):
    return {use.name for use in shapes.uses if (use.problem.epilogue, use.problem.api) == ("bias", "lt")}


def work(shapes):
    return sum(use.count * use.problem.flops for use in shapes.uses)


def warning(shapes):
    return "".join(note for note in shapes.notes if note.startswith("Warning:"))


def test_a_grouped_query_model(read):
    shapes = read(DENSE)
    assert shapes.uses[1] == Use(Problem(16, 5, 64, 1, "bf16", "TN", "gemm"), 3, "k_proj")
    assert sizes(shapes) == {
        **dict.fromkeys(("q_proj", "o_proj"), (64, 5, 64, 3)),
        **dict.fromkeys(("k_proj", "v_proj"), (16, 5, 64, 3)),
        **dict.fromkeys(("gate_proj", "up_proj"), (160, 5, 64, 3)),
        "down_proj": (64, 5, 160, 3),
        "lm_head": (1000, 5, 64, 1),
    }


def test_fused_and_split_with_replicated_key_value_heads(read):
    assert sizes(read(DENSE, tp=4, fused=True)) == {
        "qkv_proj": (16 + 8 + 8, 5, 64, 3),
        "o_proj": (64, 5, 16, 3),
        "gate_up_proj": (80, 5, 64, 3),
        "down_proj": (64, 5, 40, 3),
        "lm_head": (250, 5, 64, 1),
    }


@pytest.mark.parametrize(("tokens", "each", "in_use"), [(1, 1, 2), (8, 1, 16), (100, 13, 16)])
def test_tokens_are_spread_over_the_experts(read, tokens, each, in_use):
    found = sizes(read(SPARSE | {"first_k_dense_replace": 1, "n_shared_experts": 2}, (tokens,)))
    assert found["experts.down_proj"] == (64, each, 24, 2 * in_use)
    assert found["shared_experts.up_proj"] == (48, tokens, 64, 2)
    assert (found["router"], found["up_proj"]) == ((16, tokens, 64, 2), (160, tokens, 64, 1))


def test_latent_attention_splits_only_the_heads(read):
    assert list(sizes(read(LATENT | {"q_lora_rank": 30}, tp=2)).items())[:5] == [
        ("q_a_proj", (30, 5, 64, 3)),
        ("kv_a_proj_with_mqa", (24, 5, 64, 3)),
        ("q_b_proj", (40, 5, 30, 3)),
        ("kv_b_proj", (52, 5, 20, 3)),
        ("o_proj", (64, 5, 28, 3)),
    ]
    assert sizes(read(LATENT | {"q_lora_rank": None}))["q_proj"] == (80, 5, 64, 3)


def test_gpt2_and_bert_have_plain_mlps(read):
    gpt2 = read({"model_type": "gpt2", "n_embd": 8, "n_layer": 2, "n_head": 2, "n_inner": None, "vocab_size": 9}, tp=2)
    assert list(sizes(gpt2).values())[4:] == [(16, 5, 8, 2), (8, 5, 16, 2), (5, 5, 8, 1)]
    bert = read(DENSE | {"model_type": "bert", "architectures": ["BertModel"]})
    assert list(sizes(bert))[4:] == ["up_proj", "down_proj"]
    assert biased(bert) == set(sizes(bert))


def test_biases_are_epilogues(read):
    assert biased(read(DENSE | {"model_type": "qwen2"})) == {"q_proj", "k_proj", "v_proj"}
    assert biased(read(DENSE | {"attention_bias": True}, fused=True)) == {"qkv_proj", "o_proj"}


@pytest.mark.parametrize(
    "changes",
    [
        *({"model_type": name} for name in ("falcon_h1", "lfm2", "recurrent_gemma", "nemotron_h", "glm4_moe", None)),
        {"model_type": "gemma2"},  # its heads are 256 wide unless the config says otherwise
        {"model_type": "opt", "word_embed_proj_dim": 32},
        {"model_type": "mpt", "expansion_ratio": 2},
        {"model_type": "mpt", "no_bias": False},
        {"model_type": "qwen2", "attention_bias": False},  # its code has biases whatever the config says
        {"model_type": "gpt2", "add_cross_attention": True},
        {"model_type": "bert", "architectures": ["GatedBertForMaskedLM"]},
        *(
            {"model_type": "whisper", "decoder_layers": 1, "is_encoder_decoder": both, "architectures": [name]}
            for name, both in [
                ("WhisperForAudioClassification", True),
                ("WhisperForCausalLM", True),
                ("WhisperForCausalLM", False),
            ]
        ),
    ],
    ids=str,
)
def test_a_guess_says_so_first_and_tells_how_to_get_the_truth(read, changes):
    first = read(DENSE | changes).notes[0]
    assert all(words in first for words in ("Warning:", "are a guess", "pip install '.[models]'"))


def test_glm_has_no_bias_after_attention_and_whisper_none_for_keys(read):
    assert biased(read(DENSE | {"model_type": "glm4_moe", "attention_bias": True})) == {"q_proj", "k_proj", "v_proj"}
    assert biased(read(DENSE | {"model_type": "whisper"})) == {"q_proj", "v_proj", "o_proj", "up_proj", "down_proj"}


def test_gemma_3_has_its_own_defaults(read):
    text = {"model_type": "gemma3_text", "hidden_size": 96, "intermediate_size": 160, "num_hidden_layers": 2}
    found = sizes(read({"model_type": "gemma3", "text_config": text}))
    assert [found[name][0] for name in ("q_proj", "k_proj", "lm_head")] == [2048, 1024, 262_208]


@pytest.mark.parametrize(
    ("name", "has_head"),
    [
        *((name, False) for name in ("LlamaModel", "MT5EncoderModel")),
        *((name, True) for name in ("GPT2LMHeadModel", "GPT2LMHeadOwnModel", "MarianMTModel", "ChatGLMModel")),
    ],
)
def test_a_bare_model_has_no_head(read, name, has_head):
    assert ("lm_head" in sizes(read(DENSE | {"architectures": [name]}))) == has_head


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("llama", "LLaMAForCausalLM"),
        ("xlm-roberta", "XLMRobertaForSequenceClassification"),
        ("gemma3_text", "Gemma3TextModel"),
        ("qwen2_5_vl_text", "Qwen2_5_VLForConditionalGeneration"),
    ],
)
def test_a_familys_own_class_is_no_guess(read, kind, name):
    assert not warning(read(DENSE | {"model_type": kind, "architectures": [name]}))


def test_code_beside_the_config_is_told_not_to_be_read(read):
    assert "auto_map names is not run" in " ".join(read(DENSE | {"auto_map": {"AutoModel": "own.LlamaModel"}}).notes)


def test_the_whole_models_type_and_head_hold_for_its_language_model(read):
    outer = {"torch_dtype": "float16", "architectures": ["Gemma3ForSequenceClassification"]}
    shapes = read(outer | {"text_config": DENSE | {"model_type": "gemma3_text", "dtype": "float32"}})
    assert {use.problem.dtype for use in shapes.uses} == {"f16"}
    assert "lm_head" not in sizes(shapes)


def test_a_multimodal_config_gives_its_language_model(read):
    outer = {"vision_config": {"hidden_size": 7}, "dtype": "bfloat16", "quantization_config": {"quant_method": "awq"}}
    shapes = read(outer | {"text_config": DENSE | {"torch_dtype": None}})
    assert shapes.uses == read(DENSE).uses
    assert all(words in " ".join(shapes.notes) for words in ("left out: vision_config", "(awq) is not applied"))


@pytest.mark.parametrize(
    ("config", "options", "why"),
    [
        (DENSE, {"tokens": ()}, "give --tokens"),
        (DENSE, {"tp": 3}, "num_attention_heads is 8, which --tp 3 does not divide"),
        (DENSE | {"intermediate_size": 161}, {"tp": 2}, "intermediate_size is 161"),
        (DENSE | {"vocab_size": None}, {}, "has no vocab_size"),
        (DENSE | {"hidden_size": "big"}, {}, "hidden_size is 'big'"),
        (SPARSE | {"num_experts_per_tok": None}, {}, "has no num_experts_per_tok"),
        (DENSE, {"as_run": True}, "--as-run needs transformers.*install the models extra"),
        (DENSE | {"model_type": "dinov2", "intermediate_size": None}, {}, "no intermediate_size.*the models extra"),
        ({"name": "left-pad"}, {}, "no hidden_size"),
        (json.dumps(DENSE)[:-9], {}, "cut off"),
    ],
)
def test_refusals_name_the_cause(read, config, options, why):
    with pytest.raises(InputError, match=f"config.json: .*{why}"):
        read(config, **options)


@pytest.mark.skipif(not PUBLIC.is_dir(), reason=ABSENT)
@pytest.mark.parametrize(("name", "billions"), [("qwen3-8B", 7.6), ("qwen3-30B-A3B", 3.0), ("deepseek_v3", 36.6)])
def test_one_token_meets_the_active_parameters_less_the_embedding(read, name, billions):
    shapes = read((PUBLIC / f"{name}_config.json").read_text(), (1,))
    assert not warning(shapes)
    assert round(work(shapes) / 2e9, 1) == billions


@SEEDED
@given(st.integers(1, 9999), st.integers(1, 99), st.sampled_from([1, 2, 4, 8]), st.booleans())
def test_splitting_and_fusing_keep_the_work(read, tokens, width, tp, fused):
    config = DENSE | {"num_key_value_heads": 8, "head_dim": width}
    assert tp * work(read(config, (tokens,), tp=tp, fused=fused)) == work(read(config, (tokens,)))


KEYS = sorted({*SPARSE, *LATENT, *ALIASES, "text_config", "moe_layer_freq", "layer_types", "architectures"})
VALUES = st.sampled_from([None, True, 0, -1, 1, 3, 2.5, 1e300, float("nan"), "x", [], [1, "a"], {}, {"a": 1}])


@SEEDED
@given(st.sampled_from([DENSE, SPARSE, LATENT]), st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3))
def test_an_odd_config_is_read_or_refused(read, config, changes):
    with suppress(InputError):
        assert read(config | changes).uses
