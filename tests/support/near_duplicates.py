"""Seeded texts, and the edits that make near-duplicates of them."""

from functools import partial

from tests.support.corpus import WORDS

PLAIN_WORDS = sorted(set(WORDS) - {"rt"})


def generate_text(rng, word_count):
    return " ".join(rng.choices(PLAIN_WORDS, k=word_count))


def replace_words(rng, text, word_count):
    words = text.split()
    for index in rng.sample(range(len(words)), min(word_count, len(words))):
        words[index] = rng.choice(PLAIN_WORDS)
    return " ".join(words)


# Each edit takes a `random.Random` and a text.
EDITS = {
    "retweet": lambda rng, text: f"RT @user{rng.randrange(10**6)}: {text}",
    "link": lambda rng, text: f"{text}… https://site{rng.randrange(10**6)}.example/page",
    "number": lambda rng, text: f"{text} {rng.randrange(10**6)}",
    "quote": lambda rng, text: f'{generate_text(rng, 3)} RT @user: "{text}"',
    "one word": partial(replace_words, word_count=1),
    "two words": partial(replace_words, word_count=2),
}
