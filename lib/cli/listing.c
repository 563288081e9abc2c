#include "cli/listing.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "remote/user.h"

const struct option_spec listing_options[] = {
	{ 'q', "quiet", NULL, set_flag, offsetof(struct listing, quiet),
	  "print only the ID, name or other key field of each row" },
	{ 'o', "output", "FIELD,...", set_text, offsetof(struct listing, chosen_fields),
	  "print only these fields" },
	{ 0 },
};

void listing_begin(struct listing *listing)
{
	autolist struct list known = { 0 };

	list_split(&known, listing->all_fields, ",");
	if (listing->quiet && listing->chosen_fields)
		cli_usage_error("-q and -o cannot be used together");
	if (listing->quiet)
		list_add(&listing->fields, known.items[0]);
	else
		list_split(&listing->fields,
			   listing->chosen_fields ? listing->chosen_fields
						  : listing->default_fields,
			   ", ");
	if (!listing->fields.count)
		cli_usage_error("-o needs at least one field");
	for (size_t i = 0; i < listing->fields.count; i++)
		if (!list_has(&known, listing->fields.items[i]))
			cli_usage_error("unknown field '%s' (the fields are %s)",
					listing->fields.items[i], listing->all_fields);
}

bool listing_is_table(const struct listing *listing)
{
	static int terminal = -1;

	if (terminal < 0)
		terminal = user_has_terminal(STDOUT_FILENO);
	return terminal && !listing->streaming && !listing->quiet && !cli_wants_json();
}

static char *format_cell(const struct listing *listing, const struct json *row, const char *field)
{
	const struct json *value = json_get(row, field);
	autobuf struct buf raw = { 0 };
	autobuf struct buf shown = { 0 };

	if (value && value->type == JSON_NUMBER && ends_with(field, "_bytes") &&
	    listing_is_table(listing))
		buf_add_string(&raw, format_size(json_number(row, field, 0)).text);
	else if (value && value->type != JSON_NULL && value->text)
		buf_add_string(&raw, value->text);
	json_each(item, value)
		buf_printf(&raw, "%s%s%s%s", item->key ? item->key : "", item->key ? "=" : "",
			   item->text ? item->text : "", item->next ? "," : "");
	text_escape(&shown, raw.data, raw.size);
	/* An empty cell would vanish in read(1) and awk. */
	return copy_string(shown.size ? buf_string(&shown) : "-");
}

static void print_chosen_fields(const struct listing *listing, const struct json *row)
{
	autobuf struct buf line = { 0 };

	json_each(field, row) {
		if (!list_has(&listing->fields, field->key))
			continue;
		buf_printf(&line, "%s\"%s\":", line.size ? "," : "", field->key);
		json_write(&line, field);
	}
	printf("{%s}\n", buf_string(&line));
}

void listing_add(struct listing *listing, const struct json *row)
{
	if (cli_wants_json()) {
		if (listing->chosen_fields || listing->quiet)
			print_chosen_fields(listing, row);
		else
			cli_print_json(row);
		return;
	}
	for (size_t i = 0; i < listing->fields.count; i++) {
		autofree char *bare = format_cell(listing, row, listing->fields.items[i]);
		autofree char *text =
			format_string("%s%s", !i && listing->indent ? listing->indent : "", bare);

		if (listing_is_table(listing))
			list_adopt(&listing->cells, take(text));
		else
			printf("%s%c", text, i + 1 < listing->fields.count ? '\t' : '\n');
	}
}

static size_t width(const char *text)
{
	size_t characters = 0;

	for (; *text; text++)
		characters += (*text & 0xc0) != 0x80;
	return characters;
}

static void print_row(const struct listing *listing, char *const *cells, const size_t *widths)
{
	const size_t columns = listing->fields.count;

	for (size_t i = 0; i + 1 < columns; i++)
		printf("%s%*s", cells[i], (int)(widths[i] - width(cells[i]) + 2), "");
	printf("%s%s\n", cells[columns - 1], listing->raw_terminal ? "\r" : "");
}

static void print_table(struct listing *listing)
{
	const size_t columns = listing->fields.count;
	autofree size_t *widths = allocate(columns * sizeof *widths);

	for (size_t i = 0; i < columns; i++) {
		char *heading = listing->fields.items[i];

		if (ends_with(heading, "_bytes"))
			*strrchr(heading, '_') = '\0';
		upper_case(heading);
		widths[i] = width(heading);
		for (size_t at = i; at < listing->cells.count; at += columns)
			if (width(listing->cells.items[at]) > widths[i])
				widths[i] = width(listing->cells.items[at]);
	}
	print_row(listing, listing->fields.items, widths);
	for (size_t at = 0; at < listing->cells.count; at += columns)
		print_row(listing, listing->cells.items + at, widths);
}

void listing_end(struct listing *listing)
{
	if (listing_is_table(listing))
		print_table(listing);
	list_free(&listing->fields);
	list_free(&listing->cells);
}
