import pyarrow as pa
import pytest

from hopper_spark.text.scripts import is_unspaced_text


@pytest.mark.parametrize(
    "text", ["สวัสดีครับ", "ສະບາຍດີ", "ជំរាបសួរ", "မင်္ဂလာပါ", "ありがとう", "アリガトウ"]
)
def test_scripts_without_spaces_are_detected_from_a_fifth_of_the_texts(text):
    assert is_unspaced_text(pa.array([text] + ["hello"] * 4))
    assert not is_unspaced_text(pa.array([text] + ["hello"] * 5))


@pytest.mark.parametrize("text", ["здравствуйте", "你好世界你好", "안녕하세요", "shrug ツ", None])
def test_other_text_is_not_detected(text):
    assert not is_unspaced_text(pa.array([text], pa.string()))
