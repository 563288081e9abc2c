#include "base/list.h"

#include <stdlib.h>
#include <string.h>

void list_free(struct list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
	*list = (struct list){ 0 };
}

void list_adopt(struct list *list, char *string)
{
	/* The array doubles whenever the count reaches a power of two. */
	if ((list->count & (list->count - 1)) == 0)
		list->items = reallocate(list->items, list->count * 2 + 2, sizeof(char *));
	list->items[list->count++] = string;
	list->items[list->count] = NULL;
}

void list_add(struct list *list, const char *string)
{
	list_adopt(list, copy_string(string));
}

void list_extend(struct list *list, const char *const *strings)
{
	while (*strings)
		list_add(list, *strings++);
}

void list_append(struct list *list, const struct list *other)
{
	for (size_t i = 0; i < other->count; i++)
		list_add(list, other->items[i]);
}

void list_split(struct list *list, const char *text, const char *separators)
{
	while (*(text += strspn(text, separators))) {
		const size_t size = strcspn(text, separators);

		list_adopt(list, copy_bytes(text, size));
		text += size;
	}
}

bool list_has(const struct list *list, const char *string)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i], string) == 0)
			return true;
	return false;
}

static int compare(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void list_remove(struct list *list, const char *string)
{
	for (size_t i = list->count; i-- > 0;) {
		if (strcmp(list->items[i], string) != 0)
			continue;
		free(list->items[i]);
		memmove(list->items + i, list->items + i + 1,
			(list->count-- - i) * sizeof *list->items);
	}
}

void list_wipe(struct list *list)
{
	for (size_t i = 0; i < list->count; i++)
		explicit_bzero(list->items[i], strlen(list->items[i]));
	list_free(list);
}

void list_sort(struct list *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(char *), compare);
}

static char **find_key(const struct list *pairs, const char *key, size_t size)
{
	for (size_t i = 0; i < pairs->count; i++)
		if (strncmp(pairs->items[i], key, size) == 0 && pairs->items[i][size] == '=')
			return &pairs->items[i];
	return NULL;
}

void pairs_set(struct list *pairs, const char *pair)
{
	char **slot = find_key(pairs, pair, strcspn(pair, "="));
	char *copy = copy_string(pair);

	if (slot) {
		free(*slot);
		*slot = copy;
	} else {
		list_adopt(pairs, copy);
	}
}

void pairs_unset(struct list *pairs, const char *key)
{
	const char *value = pairs_get(pairs, key);
	autofree char *pair = value ? format_string("%s=%s", key, value) : NULL;

	if (pair)
		list_remove(pairs, pair);
}

void pairs_merge(struct list *pairs, const struct list *overrides)
{
	for (size_t i = 0; i < overrides->count; i++)
		pairs_set(pairs, overrides->items[i]);
}

const char *pairs_get(const struct list *pairs, const char *key)
{
	char *const *slot = find_key(pairs, key, strlen(key));

	return slot ? *slot + strlen(key) + 1 : NULL;
}
