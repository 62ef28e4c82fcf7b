"""The flow encoder batches utterances of similar lengths."""

import numpy as np

from indextts_runtime.companions.flow_encoder import Utterance, group_by_length


def test_utterances_share_a_batch_where_padding_pays():
    rows = [Utterance(np.zeros(length), None) for length in (1, 600, 250, 7, 333, 600, 30, 60)]
    lengths = [[len(row.tokens) for row in batch] for batch in group_by_length(rows, 8, 512)]
    assert lengths == [[600], [600], [333, 250], [60], [30, 7, 1]]
