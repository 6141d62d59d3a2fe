import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import tokenizers

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat.py"
WORDS = ["?", "<|im_start|>", "<|im_end|>", "one", "two", "three"]

# Its next token goes by the length of its cache. The prompts end at 24 and 37 tokens.
COUNTER = """
<ir_version: 10, opset_import: ["" : 21]>
counter (int64[1, new] input_ids, int64[1, all] attention_mask, int64[1, past] past) => (logits, present) {
    present = Concat <axis = 1> (past, input_ids)
    length = Shape <start = 1> (present)
    four = Constant <value_ints = [4]> ()
    turn = Mod (length, four)
    table = Constant <value = float[4, 1, 6] {0,0,0,1,0,0, 0,0,0,0,1,0, 0,0,0,0,0,1, 0,0,1,0,0,0}> ()
    logits = Gather (table, turn)
}
"""


def test_a_conversation_goes_on_from_its_cache(tmp_path, monkeypatch, capsys):
    model = onnx.parser.parse_model(COUNTER)
    model.graph.input[2].name = model.graph.node[0].input[0] = "past_key_values.0"
    model.graph.output[1].name = model.graph.node[0].output[0] = model.graph.node[1].input[0] = "present.0"
    onnx.save(model, tmp_path / "model.onnx")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(WORDS[1:3])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(tmp_path), "count up to three", "and go on now"])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    output = capsys.readouterr()
    assert output.out == "one two three\ntwo three\n"
    assert "a second" in output.err


def test_top_p_draws_from_the_likeliest_tokens_in_proportion():
    sample, rng = runpy.run_path(str(EXAMPLE))["sample"], np.random.default_rng(0)
    logits = np.log(np.float32([0.05, 0.6, 0.15, 0.2]))
    counts = np.bincount([sample(logits, 0.7, rng) for _ in range(2000)], minlength=4)
    np.testing.assert_allclose(counts / 2000, [0, 0.75, 0, 0.25], rtol=0.1)
