#include "retain.h"

#include <sys/sysinfo.h>

#include "base/units.h"
#include "caller.h"

#define KEPT_OUTPUT (256 * KIB)
#define KEPT_COMMANDS 256
#define KEPT_ENDED_BYTES (4 * MIB)

/* A resumable command has more, for these times after its end. */
#define RESUMABLE_OUTPUT (4 * MIB)
#define RESUMABLE_OUTPUT_TIME SECONDS(120)
#define RESUMABLE_COMMANDS 1024
#define RESUMABLE_RECORD_TIME SECONDS(900)

#define LEAST_BUDGET (16 * MIB)

static uint64_t budget(void)
{
	static uint64_t share;
	struct sysinfo about;

	if (!share && sysinfo(&about) == 0)
		share = (uint64_t)about.totalram * about.mem_unit / 16;
	return share > LEAST_BUDGET ? share : LEAST_BUDGET;
}

static bool is_resumable(const struct command *command, deadline_t now, uint64_t grace)
{
	return (command->flags & COMMAND_RESUMABLE) &&
	       (command->phase != PHASE_ENDED || now < command->ended + (deadline_t)grace);
}

static bool is_left(const struct command *command)
{
	return command->phase == PHASE_ENDED && !command->watchers;
}

static void forget_records(struct agent *agent, deadline_t now)
{
	size_t count = 0;

	for (struct command **link = &agent->commands, *command; (command = *link);) {
		const bool over = !command->child.pid && !command->watchers &&
				  command->child.streams[STREAM_OUT] < 0 &&
				  command->child.streams[STREAM_ERR] < 0;
		const size_t most = is_resumable(command, now, RESUMABLE_RECORD_TIME)
					    ? RESUMABLE_COMMANDS
					    : KEPT_COMMANDS;

		if (over && (count >= most || command->phase == PHASE_REFUSED ||
			     (command->flags & COMMAND_REHEARSAL))) {
			*link = command->next;
			command_free(command);
		} else {
			count += over;
			link = &command->next;
		}
	}
}

static void mark_unread(const struct agent *agent)
{
	for (struct command *command = agent->commands; command; command = command->next)
		command->held = UINT64_MAX;
	for (const struct caller *caller = agent->callers; caller; caller = caller->next) {
		struct command *command = caller->command;

		if (command && !caller->deaf &&
		    (command->held == UINT64_MAX || caller->position > command->held))
			command->held = caller->position;
	}
}

/* Returns what those take that run or are being read. */
static uint64_t trim_each(const struct agent *agent, deadline_t now)
{
	uint64_t in_use = 0, ordinary = 0;

	for (struct command *command = agent->commands; command; command = command->next) {
		if (!command->log.memory)
			continue;

		const bool resumable = is_resumable(command, now, RESUMABLE_OUTPUT_TIME);

		backlog_trim(&command->log, resumable ? RESUMABLE_OUTPUT : KEPT_OUTPUT,
			     command->held);
		if (!is_left(command))
			in_use += command->log.memory;
		else if (!resumable && (ordinary += command->log.memory) > KEPT_ENDED_BYTES)
			backlog_clear(&command->log);
	}
	return in_use;
}

void retain_within_limits(struct agent *agent)
{
	const deadline_t now = deadline_in(0);

	forget_records(agent, now);
	mark_unread(agent);

	uint64_t in_use = trim_each(agent, now), total = in_use;

	/* The one that ended last is first. */
	for (struct command *command = agent->commands; command; command = command->next)
		if (command->log.memory && is_left(command) &&
		    (total += command->log.memory) > budget())
			backlog_clear(&command->log);
	for (struct command *command = agent->commands; command && in_use > budget();
	     command = command->next) {
		in_use -= command->log.memory;
		backlog_trim(&command->log, KEPT_OUTPUT, command->held);
		in_use += command->log.memory;
	}
}
