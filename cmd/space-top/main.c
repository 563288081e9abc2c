/* space-top: shows which sandboxes or scopes use the host's resources now. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/listing.h"
#include "memory/host_memory.h"
#include "remote/user.h"
#include "sample.h"
#include "store/btrfs.h"
#include "store/caller.h"
#include "json/build.h"

#define USAGE_FIELDS "cpu,private_bytes,stored_bytes,upload_bytes,download_bytes,denied"
#define FIRST_INTERVAL_MS 500
#define HEADER_LINES 3 /* the host, the keys and the table's headings */
#define CONTROL_C 3
#define CONTROL_D 4

/* These use the alternate screen, with no cursor and no wrapping of long lines. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"
#define CLEAR_SCREEN "\033[H\033[J"

static const struct order {
	char key;
	const char *name, *field;
} orders[] = {
	{ 'c', "cpu", "cpu" },
	{ 'm', "memory", "private_bytes" },
	{ 's', "stored", "stored_bytes" },
	{ 'u', "upload", "upload_bytes" },
	{ 'd', "download", "download_bytes" },
	{ 'r', "refusals", "denied" },
};

static struct view {
	struct store store;
	const struct order *order;
	uint64_t interval_ms;
	bool by_scope;
} view = { .order = orders, .interval_ms = SECONDS(3) };

static int set_order(void *field, const char *text, struct error *err)
{
	items_each(order, &orders[0], COUNT(orders))
		if (same(order->name, text)) {
			*(const struct order **)field = order;
			return 0;
		}
	return fail(err, STATUS_INVALID,
		    "expected cpu, memory, stored, upload, download or refusals");
}

#define FIELD(member) offsetof(struct view, member)

static const struct option_spec specs[] = {
	{ 's', "by-scope", NULL, set_flag, FIELD(by_scope), "show one row for each scope" },
	{ 0, "sort", "KEY", set_order, FIELD(order),
	  "sort by cpu (default), memory, stored, upload, download or refusals" },
	{ 0, "interval", "DURATION", set_duration, FIELD(interval_ms),
	  "time between the updates on a terminal (default 3s)" },
	{ 0 },
};

static int compare_rows(const struct json *a, const struct json *b)
{
	const uint64_t first = json_number(a, view.order->field, 0);
	const uint64_t second = json_number(b, view.order->field, 0);

	return first != second ? (first < second) - (first > second) : strcmp(a->key, b->key);
}

static void print_rows(const struct json *sandboxes, size_t limit, bool raw_terminal)
{
	const char *fields = view.by_scope ? "scope,sandboxes,running," USAGE_FIELDS
					   : "name,scope,state," USAGE_FIELDS;
	struct listing listing = { .all_fields = fields,
				   .default_fields = fields,
				   .raw_terminal = raw_terminal };
	autojson struct json *rows = view.by_scope ? sum_by_scope(sandboxes) : json_copy(sandboxes);

	json_sort(rows, compare_rows);
	listing_begin(&listing);
	for (struct json *row = rows->first; row && limit; row = row->next, limit--) {
		json_remove(row, SAMPLE_TOTALS);
		listing_add(&listing, row);
	}
	listing_end(&listing);
}

/* What the other tenants leave of the host is not for a confined caller to know. */
static void print_summary(const struct json *sandboxes)
{
	size_t count = 0, running = 0;
	double load = 0;

	json_each(row, sandboxes) {
		count++;
		running += same(json_string(row, "state", ""), "running");
	}
	printf("%zu of %zu sandboxes running", running, count);
	if (!caller_is_confined()) {
		const struct host_memory memory = host_memory_read(&view.store);

		getloadavg(&load, 1);
		printf("; load %.1f on %ld CPUs; free: %s memory, %s store", load,
		       sysconf(_SC_NPROCESSORS_ONLN),
		       format_size(subtract_or_zero(memory.available, memory.low)).text,
		       format_size(free_bytes(view.store.path)).text);
	}
	fputs("\r\n", stdout);
}

static void draw(const struct json *sandboxes)
{
	fputs(CLEAR_SCREEN, stdout);
	print_summary(sandboxes);
	fputs("Sort:", stdout);
	items_each(order, &orders[0], COUNT(orders))
		printf(order == view.order ? " \033[7m[%c]%s\033[m" : " [%c]%s", order->key,
		       order->name + 1);
	fputs("  [g]roup [q]uit\r\n", stdout);
	print_rows(sandboxes, subtract_or_zero(user_terminal_size().ws_row, HEADER_LINES + 1),
		   true);
}

/* Returns false if the user wants to quit. */
static bool handle_key(void)
{
	char key;

	if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == CONTROL_C || key == CONTROL_D)
		return false;
	view.by_scope ^= key == 'g';
	items_each(order, &orders[0], COUNT(orders))
		if (order->key == key)
			view.order = order;
	return true;
}

static void update(struct json **sandboxes)
{
	autojson struct json *previous = *sandboxes;

	*sandboxes = sample_sandboxes(previous);
}

static void run_live(struct json **sandboxes)
{
	autoclose int signals = user_open_signals();
	deadline_t next_update = deadline_in(FIRST_INTERVAL_MS);

	user_set_raw_mode(true);
	fputs(ENTER_SCREEN, stdout);
	for (bool goes_on = true; goes_on;) {
		struct pollfd fds[] = { { signals, POLLIN, 0 },
					{ user_has_terminal(STDIN_FILENO) ? user_input() : -1,
					  POLLIN, 0 } };

		draw(*sandboxes);
		if (fflush(stdout) != 0)
			break;
		poll(fds, COUNT(fds), deadline_left(next_update));
		goes_on = (!fds[0].revents || signals_next(signals) == SIGWINCH) &&
			  (!fds[1].revents || handle_key());
		if (!deadline_left(next_update)) {
			update(sandboxes);
			next_update = deadline_in(view.interval_ms);
		}
	}
	fputs(LEAVE_SCREEN, stdout);
	fflush(stdout);
	user_set_raw_mode(false);
}

int main(int argc, char **argv)
{
	const struct cli_tool tool = {
		.name = "space-top",
		.operands = "",
		.summary =
			"Show the CPU, memory, disk and network use of sandboxes as it changes. Without a\n"
			"terminal, print one table.",
		.example = "space-top --by-scope --sort memory",
		.groups = { { specs, &view } },
	};
	struct error err;

	cli_parse(&tool, argc, argv);
	if (view.interval_ms < FIRST_INTERVAL_MS)
		cli_usage_error("--interval must be at least %d ms", FIRST_INTERVAL_MS);
	if (store_open(&view.store, NULL, &err) < 0)
		return cli_report_error(&err);
	/* A whole screen is written at once, so that it does not flicker. */
	setvbuf(stdout, NULL, _IOFBF, 0);

	autojson struct json *sandboxes = sample_sandboxes(NULL);

	if (user_has_terminal(STDOUT_FILENO) && !cli_wants_json()) {
		run_live(&sandboxes);
	} else {
		poll(NULL, 0, FIRST_INTERVAL_MS);
		update(&sandboxes);
		print_rows(sandboxes, SIZE_MAX, false);
	}
	return cli_finish(0);
}
