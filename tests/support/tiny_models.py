"""Tiny random backbones, and recipes that train bundles on them in seconds."""

import re
import string

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    BertConfig,
    BertForMaskedLM,
    BertForSequenceClassification,
    BertTokenizer,
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
    T5Config,
    T5ForConditionalGeneration,
)
from typer.testing import CliRunner

from memiml_core.models import build_network, parts_of
from memiml_core.runtime.bundle import Bundle
from memiml_training.cli import app
from support.tiny_data import TOPICS

WORDS = TOPICS + re.findall(r"\w+", "the is and from what do you i work as a have any pets where live in like my that")


def write_backbones(folder):
    torch.manual_seed(0)
    characters = string.ascii_lowercase + string.digits + string.punctuation
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *characters, *(f"##{c}" for c in characters)]
    vocabulary = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    BertTokenizer(vocab=vocabulary).save_pretrained(folder / "encoder")
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    BertForMaskedLM(BertConfig(vocab_size=len(vocabulary), **shape)).save_pretrained(folder / "encoder")

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=["<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([f" {word}" for word in [*WORDS, ".", "?", "!", "I"]], trainer)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end|>").save_pretrained(folder / "lm")
    config = LlamaConfig(vocab_size=tokenizer.get_vocab_size(), num_key_value_heads=2, initializer_range=0.1, **shape)
    LlamaForCausalLM(config).save_pretrained(folder / "lm")

    labels = {"id2label": dict(enumerate(["contradiction", "entailment", "neutral"]))}
    labels["label2id"] = {label: number for number, label in labels["id2label"].items()}
    BertTokenizer(vocab=vocabulary).save_pretrained(folder / "judge")
    judge = BertConfig(vocab_size=len(vocabulary), **shape, **labels)
    BertForSequenceClassification(judge).save_pretrained(folder / "judge")

    pieces = ["<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in WORDS if word != "i"), *characters, "I", "W"]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in dict.fromkeys(pieces)], unk_id=2))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder / "t5")
    shape = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0}
    T5ForConditionalGeneration(T5Config(vocab_size=tokenizer.get_vocab_size(), **shape)).save_pretrained(folder / "t5")


SOURCES = """[
    { format = "arsc", path = "arsc", shots = [3, 5] },
    { format = "intents", path = "intents/CLINC150", ways = [3, 6], shots = [2, 4] },
]"""


def classifier_recipe(backbones, name="tiny-classifier", method="classifier", model="", stages="", seed=0, steps=20):
    return f"""
seed = {seed}
held_out_domains = ["video"]
[model]
name = "{name}"
method = "{method}"
memory = {{ capacity = 64, neighbours = 6 }}
imitation = {{ hidden = 48, rate = 2.0 }}
{model}
[model.keys]
backbone = {{ name = "{backbones / "encoder"}", lora_rank = 4 }}
window = 60
readout_size = 8
[keys]
steps = 120
rate = 5e-3
anchor = 0.1
sources = {SOURCES}
[calibration]
steps = 10
rate = 1e-2
episodes = 4
[aspects]
steps = 3
rate = 1e-3
[meta]
steps = {steps}
rate = 1e-3
checkpoint_every = 5
validation_episodes = 4
queries = 8
second_order = true
sources = {SOURCES}
{stages}
"""


def dialogue_recipe(backbones, data):
    voices = f'format = "written", path = "{data / "voices"}"'
    return f"""
[model]
name = "tiny-dialogue"
method = "voice"
language_model = {{ name = "{backbones / "lm"}", lora_rank = 8 }}
head_rank = 4
context_tokens = 40
most_quotes = 2
memory = {{ capacity = 64, neighbours = 4 }}
token_memory = {{ key_size = 16, neighbours = 8 }}
imitation = {{ hidden = 16, steps = 2 }}
inner_loop = {{ steps = 2, rate = 0.3, budget = 400 }}
keys = {{ backbone = {{ name = "{backbones / "encoder"}", lora_rank = 4 }}, window = 100 }}
[keys]
steps = 120
rate = 1e-2
sources = [{{ {voices} }}, {{ {voices}, speakers = 2, weight = 0 }}]
[language_model]
steps = 250
rate = 1e-2
sources = [{{ {voices}, part = [0, 0.6] }}, {{ format = "personachat" }}, {{ {voices}, speakers = 2, weight = 0 }}]
[preferences]
steps = 10
rate = 2e-3
path = "{data / "voices/judged.jsonl"}"
sources = [{{ format = "personachat" }}]
[meta]
steps = 60
rate = 2e-2
second_order = true
sources = [{{ {voices}, part = [0.6, 1] }}, {{ format = "personachat", speakers = 4, weight = 0 }}]
[confidence]
steps = 30
rate = 0.1
path = "{data / "voices/judged.jsonl"}"
"""


def train_command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def fit(recipe, data, folder):
    """Runs `memiml-train fit`, and returns the bundle's folder."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "recipe.toml").write_text(recipe)
    places = "--data", data, "--output", folder / "bundle", "--work", folder / "work"
    result = train_command("fit", folder / "recipe.toml", *places, "--device", "cpu", "--precision", "fp32")
    assert result.exit_code == 0, result.output
    return folder / "bundle"


def plain(folder):
    bundle = Bundle.open(folder)
    network = build_network(bundle.manifest.model)
    for part, module in parts_of(network).items():
        bundle.load_into(module, part)
    return network.requires_grad_(False)
