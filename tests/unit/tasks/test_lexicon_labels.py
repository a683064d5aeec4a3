import pyarrow as pa

from hopper_spark.tasks.lexicon_labels import label_by_lexicon


def test_lexicon_matches_complete_terms_in_any_spelling():
    matching = ["DRUNK  driving!", "#DrunkDriving", "the #drug", "a drug's cost", "hit-and-run"]
    not_matching = ["drugstore", "driving drunk", "@drug", "drunk"]
    texts = [pa.array(matching + not_matching, pa.large_string())]
    labels, indices, *_ = label_by_lexicon(texts, ("drunk driving", "Drug", "hit-and-run"))
    assert [labels[index] for index in indices] == ["alert"] * 5 + ["safe"] * 4
