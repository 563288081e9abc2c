/*
 * Fuzzes the parsers of single values, such as URLs, address ranges, sizes, times and base64. Each
 * input is given to all of them.
 */
#include "fuzz.h"

#include <string.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/glob.h"
#include "base/percent_encoding.h"
#include "base/units.h"
#include "net/address.h"
#include "net/url.h"
#include "policy/path_prefix.h"

static bool is_url(const char *text)
{
	autourl struct url url;

	if (url_parse(text, &url, NULL) < 0)
		return false;
	holds(*url.target == '/' && *url.host && !strpbrk(url.host, "/?#@"));
	return true;
}

static bool is_range(const char *text)
{
	struct prefix range, again;
	struct address strict, loose;

	if (address_parse_loosely(text, &loose) && address_parse(text, &strict))
		holds(address_same(&loose, &strict));
	if (prefix_parse(text, &range, NULL) < 0)
		return false;
	holds(prefix_parse(prefix_format(&range).text, &again, NULL) == 0);
	holds(again.bits == range.bits && address_same(&again.address, &range.address));
	return true;
}

static bool is_amount(const char *text)
{
	uint64_t bytes = 0, milliseconds = 0;
	const bool size = parse_size(text, &bytes, NULL) == 0;
	const bool duration = parse_duration(text, &milliseconds, NULL) == 0;

	holds(!size || bytes <= GIB << 20);
	holds(!duration || (milliseconds && milliseconds <= SECONDS(86400) * 3650));
	return size || duration;
}

static bool is_time(const char *text)
{
	const uint64_t own = timestamp_parse(text);
	uint64_t any;

	if (!time_parse(text, &any))
		return false;
	holds(!own || own == any);
	return true;
}

static bool is_base64(const char *text)
{
	autobuf struct buf bytes = { 0 };
	autobuf struct buf again = { 0 };

	if (!base64_decode(&bytes, text))
		return false;
	base64_encode(&again, bytes.data, bytes.size);
	holds(same(buf_string(&again), text));
	return true;
}

static bool is_path_under_v1(const char *text)
{
	const bool surely = path_is_under(text, "/v1");

	holds(path_might_be_under(text, "/v1") || !surely);
	holds(!surely || glob_covers("/v1*", text));
	glob_covers(text, "a/b.c/d");
	return surely;
}

static void check_spellings(const struct buf *input, const char *text)
{
	autofree char *encoded = percent_encode(text);
	autobuf struct buf shown = { 0 };

	percent_decode(encoded);
	holds(same(encoded, text));
	text_escape(&shown, input->data, input->size);
	holds(utf8_valid(buf_string(&shown)));
	for (size_t i = 0; i < shown.size; i++)
		holds((uint8_t)shown.data[i] >= ' ' && shown.data[i] != 0x7f);
}

bool fuzz(const struct buf *input)
{
	static bool (*const readers[])(const char *) = {
		is_url, is_range, is_amount, is_time, is_base64, is_path_under_v1,
	};
	autofree char *text = copy_bytes(input->data, input->size);
	bool valid = false;

	check_spellings(input, text);
	for (size_t i = 0; i < COUNT(readers); i++)
		valid |= readers[i](text);
	return valid;
}
