/*
 * Prints lists on stdout: as an aligned table with a header on a terminal, tab-separated in a pipe,
 * or as JSON lines with --json.
 */
#pragma once

#include "cli/cli.h"

struct listing {
	const char *all_fields;	    /* every field, separated by commas; -q prints the first */
	const char *default_fields; /* the fields that are shown without -o */
	const char *chosen_fields;  /* -o */
	bool quiet;		    /* -q */
	bool streaming;		    /* rows are printed as they come, so they cannot be aligned */
	bool raw_terminal;  /* the terminal may be in raw mode, so a line needs a carriage return */
	const char *indent; /* printed before the first cell of the next row; may be null */
	struct list fields;
	struct list cells;
};

/* The options -q and -o. Their target is a struct listing. */
extern const struct option_spec listing_options[];

/* Exits with a usage error if -o names an unknown field. */
void listing_begin(struct listing *listing);
/*
 * ROW is a JSON object with the listing's fields. A table shows the fields named *_bytes as sizes
 * with a unit.
 */
void listing_add(struct listing *listing, const struct json *row);
/* Prints the table, if the output is one, and frees what the listing holds. */
void listing_end(struct listing *listing);
/* Returns whether the output is an aligned table for a person to read. */
bool listing_is_table(const struct listing *listing);
