"""Memory values for dialogue (Section 4.3): an LSTM over the key network's states of a reply."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from memiml_core.dialogue.paper.marked_model import MarkedModel


class ValueEncoder(nn.Module):
    """The paper trains the LSTM "with the base model" but passes no gradient through V̂. Here its gradient
    comes from `word_loss`: from a reply's value alone, the base model's output layer must name its words.
    """

    def __init__(self, key_size: int, value_size: int, model_width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(key_size, value_size, batch_first=True)
        self.usual_words = nn.Parameter(torch.zeros(model_width))

    def forward(self, states: Sequence[Tensor]) -> Tensor:
        """Unit values, [replies, value size], from each reply's token states."""
        outputs, _ = self.lstm(pad_sequence([tokens.float() for tokens in states], batch_first=True))
        # The LSTM reads forwards, so padding cannot reach a reply's own outputs.
        return normalize(torch.stack([row[: len(tokens)].mean(0) for row, tokens in zip(outputs, states, strict=True)]))

    def word_loss(self, model: MarkedModel, values: Tensor, replies: Sequence[Sequence[int]]) -> Tensor:
        """The mean loss of each reply's tokens, as a bag of words, given its value."""
        log_probabilities = model.logits(model.value_words(values) + self.usual_words).log_softmax(1)
        rows = [row for row, tokens in enumerate(replies) for _ in tokens]
        return -log_probabilities[rows, [token for tokens in replies for token in tokens]].mean()
