#include "image.h"

#include <stdbool.h>
#include <string.h>

static bool has_text_at(const struct buf *bytes, size_t offset, const char *text)
{
	return bytes->size >= offset + strlen(text) &&
	       memcmp(bytes->data + offset, text, strlen(text)) == 0;
}

const char *image_media_type(const struct buf *start)
{
	if (has_text_at(start, 0, "\x89PNG\r\n\x1a\n"))
		return "image/png";
	if (has_text_at(start, 0, "\xff\xd8\xff"))
		return "image/jpeg";
	if (has_text_at(start, 0, "GIF87a") || has_text_at(start, 0, "GIF89a"))
		return "image/gif";
	if (has_text_at(start, 0, "RIFF") && has_text_at(start, 8, "WEBP"))
		return "image/webp";
	return NULL;
}
