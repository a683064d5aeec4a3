"""The tools whose exports are recognized."""

from hopper_spark.storage.readers.tools import doccano, label_studio, prodigy, twitter

# Applied in this order. A Label Studio task has `data`, so it also resembles a page of tweets.
RECORD_ADAPTERS = (
    label_studio.TASK_ADAPTER,
    doccano.DOCUMENT_ADAPTER,
    twitter.PAGE_ADAPTER,
    twitter.ARCHIVE_ADAPTER,
    twitter.FULL_TEXT_ADAPTER,
    twitter.NOTICE_ADAPTER,
)
ANNOTATION_FORMATS = (
    label_studio.ANNOTATION_FORMAT,
    prodigy.ANNOTATION_FORMAT,
    doccano.ANNOTATION_FORMAT,
)
