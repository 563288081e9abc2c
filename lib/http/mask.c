#include "http/mask.h"

#include <string.h>

void mask_add(struct mask *mask, const char *text)
{
	if (*text && !list_has(&mask->texts, text))
		list_add(&mask->texts, text);
	if (strlen(text) > mask->longest)
		mask->longest = strlen(text);
}

void mask_free(struct mask *mask)
{
	list_wipe(&mask->texts);
	buf_wipe(&mask->held);
	buf_free(&mask->masked);
}

/* The search is in bytes that stay as they are, so that one match cannot spoil another. */
static void overwrite(const struct mask *mask, const char *bytes, size_t size, char *masked)
{
	for (size_t i = 0; i < mask->texts.count && size; i++) {
		const char *text = mask->texts.items[i];
		const size_t length = strlen(text);

		for (const char *at = bytes;
		     (at = memmem(at, size - (size_t)(at - bytes), text, length)); at += length)
			memset(masked + (at - bytes), '*', length);
	}
}

void mask_in_place(const struct mask *mask, char *bytes, size_t size)
{
	CLEANUP(buf_wipe) struct buf copy = { 0 };

	buf_add(&copy, bytes, size);
	overwrite(mask, copy.data, size, bytes);
}

void mask_take(struct mask *mask, struct buf *in, size_t size)
{
	buf_add(&mask->held, in->data, size);
	buf_move(&mask->masked, in, size);
	if (size)
		overwrite(mask, mask->held.data, mask->held.size, mask->masked.data);
}

static size_t safe_tail(const struct mask *mask)
{
	const struct buf *held = &mask->held;
	size_t tail = 0;

	while (tail + 1 < mask->longest && tail < held->size &&
	       (unsigned char)held->data[held->size - tail - 1] >= ' ')
		tail++;
	return tail;
}

static bool starts_a_text(const struct mask *mask, size_t tail)
{
	for (size_t i = 0; i < mask->texts.count; i++)
		if (strncmp(mask->texts.items[i], mask->held.data + mask->held.size - tail, tail) ==
		    0)
			return true;
	return false;
}

void mask_release(struct mask *mask, enum release release, struct buf *out)
{
	size_t tail = release == RELEASE_ALL ? 0 : safe_tail(mask);

	while (release == RELEASE_LIKELY && tail && !starts_a_text(mask, tail))
		tail--;
	buf_move(out, &mask->masked, mask->held.size - tail);
	buf_consume(&mask->held, mask->held.size - tail);
}
