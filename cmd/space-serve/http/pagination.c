/*
 * Pagination of lists. A cursor encodes the sort key of a page's last item, and grants no rights.
 */
#include "request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"

#define CURSOR_PREFIX "pc1_"
#define DEFAULT_PAGE_LIMIT 100
#define MAX_PAGE_ITEMS 1000
#define MAX_PAGE_BYTES (8 * MIB - 8 * KIB)
#define MAX_KEY 1024

static char *cursor_of(const struct page *page, const char *key)
{
	autofree char *digits = allocate(2 * strlen(key) + 1);
	autofree char *checked = format_string("%s %s", page->kind, key);

	hex_encode(digits, (const uint8_t *)key, strlen(key));
	return format_string(CURSOR_PREFIX "%s.%016" PRIx64, digits, text_hash(checked));
}

static char *key_of(const struct page *page, const char *cursor)
{
	const char *start =
		cursor + (starts_with(cursor, CURSOR_PREFIX) ? strlen(CURSOR_PREFIX) : 0);
	autofree char *digits = copy_bytes(start, strcspn(start, "."));
	const size_t size = strlen(digits) / 2;
	autofree char *key = allocate(size + 1);

	if (!size || size > MAX_KEY || !hex_decode((uint8_t *)key, size, digits))
		return NULL;

	autofree char *again = cursor_of(page, key);

	return same(again, cursor) ? take(key) : NULL;
}

int page_open(struct request *request, struct page *page, const char *kind, bool descending)
{
	return page_open_at(request, page, kind, descending, "cursor");
}

int page_open_at(struct request *request, struct page *page, const char *kind, bool descending,
		 const char *parameter)
{
	autofree char *limit = query_value(request, "limit");
	autofree char *cursor = query_value(request, parameter);

	*page = (struct page){ .kind = kind,
			       .descending = descending,
			       .data = json_new(JSON_ARRAY) };
	if (limit && parse_number(limit, 0, UINT16_MAX, &page->limit, NULL) < 0)
		return refuse(request, FAULT_INVALID, "limit must be from 0 to 65535");
	page->limit = !page->limit		     ? DEFAULT_PAGE_LIMIT
		      : page->limit > MAX_PAGE_ITEMS ? MAX_PAGE_ITEMS
						     : page->limit;
	if (cursor && !(page->after = key_of(page, cursor)))
		return refuse(request, FAULT_INVALID, "%s is invalid or belongs to another list",
			      parameter);
	return 0;
}

void page_offer(struct page *page, const char *key, struct json *item)
{
	autojson struct json *offered = item;
	autobuf struct buf text = { 0 };

	if (page->more || (page->after && (page->descending ? strcmp(page->after, key)
							    : strcmp(key, page->after)) <= 0))
		return;
	json_write(&text, offered);
	page->bytes += text.size + 1;
	page->more = page->count == page->limit || (page->count && page->bytes > MAX_PAGE_BYTES);
	if (page->more)
		return;
	page->count++;
	free(page->last);
	page->last = copy_string(key);
	json_add(page->data, NULL, take(offered));
}

char *page_cursor(const struct page *page)
{
	return page->more ? cursor_of(page, page->last) : NULL;
}

int page_reply(struct request *request, struct page *page)
{
	autofree char *cursor = page_cursor(page);

	return reply_json(
		request, 200,
		OBJECT({ "data", take(page->data) }, { "next_cursor", json_of_string(cursor) }));
}

void page_free(struct page *page)
{
	free_pointer(&page->after);
	free_pointer(&page->last);
	json_free(&page->data);
}

static int compare_ascending(const struct json *a, const struct json *b)
{
	return strcmp(a->key, b->key);
}

static int compare_descending(const struct json *a, const struct json *b)
{
	return strcmp(b->key, a->key);
}

void page_offer_all(struct page *page, const struct json *items, const char *first,
		    const char *second)
{
	autojson struct json *keyed = json_new(JSON_OBJECT);

	json_each(item, items) {
		autofree char *key = format_string("%s %s", json_string(item, first, ""),
						   second ? json_string(item, second, "") : "");

		json_add(keyed, key, json_copy(item));
	}
	json_sort(keyed, page->descending ? compare_descending : compare_ascending);
	json_each(item, keyed)
		if (!page->more)
			page_offer(page, item->key, json_copy(item));
}

int reply_page(struct request *request, const char *kind, bool descending, const struct json *items,
	       const char *first, const char *second)
{
	autopage struct page page;

	if (page_open(request, &page, kind, descending) < 0)
		return -1;
	page_offer_all(&page, items, first, second);
	return page_reply(request, &page);
}
