#include "http/mask.h"

#include <string.h>

void mask_add(struct mask *mask, const char *text)
{
	struct list *texts = &mask->texts;

	if (!*text || list_has(texts, text))
		return;
	list_add(texts, text);
	/* A short one inside a long one must not spoil the match for that. */
	for (size_t i = texts->count - 1; i && strlen(texts->items[i - 1]) < strlen(text); i--) {
		char *shorter = texts->items[i - 1];

		texts->items[i - 1] = texts->items[i];
		texts->items[i] = shorter;
	}
}

void mask_free(struct mask *mask)
{
	list_wipe(&mask->texts);
	buf_free(&mask->held);
}

void mask_in_place(const struct mask *mask, char *bytes, size_t size)
{
	for (size_t i = 0; i < mask->texts.count && size; i++) {
		const char *text = mask->texts.items[i];
		const size_t length = strlen(text);

		for (char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), text, length));
		     at += length)
			memset(at, '*', length);
	}
}

void mask_take(struct mask *mask, struct buf *in, size_t size)
{
	buf_move(&mask->held, in, size);
	if (size)
		mask_in_place(mask, mask->held.data, mask->held.size);
}

static size_t safe_tail(const struct mask *mask)
{
	const struct buf *held = &mask->held;
	const size_t longest = mask->texts.count ? strlen(mask->texts.items[0]) : 0;
	size_t tail = 0;

	while (tail + 1 < longest && tail < held->size &&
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
	buf_move(out, &mask->held, mask->held.size - tail);
}
