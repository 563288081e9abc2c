/* Recognizes the image files that models can look at. */
#pragma once

#include "base/buf.h"

/* In base64, an image of this size still fits into one message. */
#define MAX_IMAGE_BYTES 3000000
/* The field of a tool's result that holds an image in base64. It becomes a content block. */
#define IMAGE_FIELD "image"

/* Returns the media type of a PNG, JPEG, GIF or WebP file that starts with START, or else NULL. */
const char *image_media_type(const struct buf *start);
