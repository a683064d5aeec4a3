"""Twitter's formats: the pages, notices and truncated texts of its APIs, and account archives."""

from collections.abc import Sequence
from typing import Any

from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.base import ColumnRequest
from hopper_spark.storage.readers.json.field_paths import (
    JsonObject,
    get_field,
    get_object_list,
    has_field,
)
from hopper_spark.storage.readers.tools.base import Notice, RecordAdapter, Replacements

TEXT_KEYS = ("text", "full_text")
# Keys whose presence means that a tweet's `text` may be truncated.
FULL_TEXT_KEYS = frozenset({"retweeted_status", "extended_tweet", "full_text", "note_tweet"})
# Keys whose presence means that an object may be a page of tweets.
PAGE_KEYS = frozenset({"data", "meta", "statuses"})
# The keys of the streaming API's control messages.
NOTICE_KEYS = frozenset({"delete", "errors", "limit", "scrub_geo", "warning"})
ARCHIVE_KEY = "tweet"


def _expand_pages(records: Sequence[JsonObject], source: Source, _: ColumnRequest) -> Replacements:
    text_column = source.text[0]
    return {
        index: tweets
        for index, record in enumerate(records)
        if not has_field(record, text_column) and (tweets := _list_tweets(record)) is not None
    }


def _unwrap_archived_tweets(
    records: Sequence[JsonObject], source: Source, _: ColumnRequest
) -> Replacements:
    """Replace each `{"tweet": {...}}` of an archive's tweets.js with the tweet."""
    return {
        index: [tweet | record if has_field(record, source.text[0]) else tweet]
        for index, record in enumerate(records)
        if len(record) == 1 and isinstance(tweet := record.get(ARCHIVE_KEY), dict)
    }


def _restore_full_texts(
    records: Sequence[JsonObject], source: Source, _: ColumnRequest
) -> Replacements:
    """Set the text fields in place, which is twice as fast as replacing each tweet."""
    for key in TEXT_KEYS:
        for record in records if key in source.text else ():
            if not FULL_TEXT_KEYS.isdisjoint(record) and (text := _get_full_text(record)):
                record[key] = text
    return {}


def _mark_notices(records: Sequence[JsonObject], _: Source, __: ColumnRequest) -> Replacements:
    return {
        index: [Notice(record)]
        for index, record in enumerate(records)
        if record and record.keys() <= NOTICE_KEYS
    }


def _list_tweets(page: JsonObject) -> list[JsonObject] | None:
    """Return the tweets of `page`, or None if it is not a page.

    API v2 wraps tweets in `data`, and the search of API v1.1 wraps them in `statuses`. A v2 retweet
    receives the original tweet as `retweeted_status`, as in v1.1.
    """
    payload = page.get("data", page.get("statuses"))
    if not payload:
        is_empty_page = "search_metadata" in page or get_field(page, "meta.result_count") == 0
        return [] if is_empty_page else None
    tweets = payload if isinstance(payload, list) else [payload]
    if not all(isinstance(tweet, dict) for tweet in tweets):
        return None
    included_tweets = {
        str(tweet.get("id")): tweet for tweet in get_object_list(page, "includes.tweets")
    }
    for tweet in tweets:
        for reference in get_object_list(tweet, "referenced_tweets"):
            if reference.get("type") == "retweeted":
                tweet["retweeted_status"] = included_tweets.get(str(reference.get("id")))
    return tweets


def _get_full_text(tweet: JsonObject) -> Any:
    """Return the untruncated text of `tweet`. A retweet keeps its `RT @name: ` prefix."""
    text = (
        get_field(tweet, "extended_tweet.full_text")
        or get_field(tweet, "note_tweet.text")
        or tweet.get("full_text")
        or tweet.get("text")
    )
    original_tweet = tweet.get("retweeted_status")
    if isinstance(original_tweet, dict) and isinstance(text, str) and text.startswith("RT @"):
        prefix, _, truncated_text = text.partition(": ")
        return f"{prefix}: {_get_full_text(original_tweet) or truncated_text}"
    return text


PAGE_ADAPTER = RecordAdapter(PAGE_KEYS, _expand_pages, changes_row_count=True)
ARCHIVE_ADAPTER = RecordAdapter(frozenset({ARCHIVE_KEY}), _unwrap_archived_tweets)
FULL_TEXT_ADAPTER = RecordAdapter(FULL_TEXT_KEYS, _restore_full_texts)
NOTICE_ADAPTER = RecordAdapter(NOTICE_KEYS, _mark_notices)
