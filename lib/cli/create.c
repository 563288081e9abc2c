#include "cli/create.h"

#include "cli/pairs.h"

#define FIELD(member) offsetof(struct create_options, member)

static int set_cpus(void *field, const char *text, struct error *err)
{
	return parse_number(text, 1, MAX_CPUS, field, err);
}

const struct option_spec create_option_specs[] = {
	{ 0, "name", "NAME", set_text, FIELD(wishes.name), "name the sandbox" },
	{ 0, "cpus", "COUNT", set_cpus, FIELD(wishes.resources.cpus), "virtual processors (1)" },
	{ 0, "memory", "SIZE", set_size, FIELD(wishes.resources.memory_bytes), "memory (512M)" },
	{ 0, "disk", "SIZE", set_size, FIELD(wishes.resources.disk_bytes),
	  "the whole disk (8G more than the template)" },
	{ 'e', "env", "KEY[=VALUE]", add_variable, FIELD(overrides),
	  "set a variable for every command" },
	{ 0, "env-file", "FILE", add_variables_from_file, FIELD(wishes.env),
	  "set the variables in a file" },
	{ 'l', "label", "KEY=VALUE", add_label, FIELD(wishes.labels), "label the sandbox" },
	{ 0 },
};

int create_from_options(const struct store *store, struct create_options *options,
			const char *template, struct sandbox *sandbox, struct error *err)
{
	struct wishes *wishes = &options->wishes;

	wishes->template = template;
	wishes->progress = tool_progress;
	pairs_merge(&wishes->env, &options->overrides);

	const int leash = sandbox_create(store, wishes, sandbox, err);

	list_free(&options->overrides);
	list_free(&wishes->env);
	list_free(&wishes->labels);
	return leash;
}
