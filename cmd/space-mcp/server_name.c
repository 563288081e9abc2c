/*
 * Chooses the server's name, by which it recognizes its sandboxes. The name comes from a digest of
 * the options, so that a restarted server finds its sandboxes again. An ephemeral server's name is
 * random.
 */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "server.h"
#include "store/digest.h"

/*
 * These environment variables go into the name, because several users may be allowed to run the
 * same command line, and they must not get each other's sandboxes.
 */
static const char *const caller_variables[] = { "SPACE_ACTOR", "SUDO_UID", "DOAS_USER",
						"PKEXEC_UID" };

static struct json *sorted_unique_array(const struct list *list)
{
	autolist struct list sorted = { 0 };
	struct json *array = json_new(JSON_ARRAY);

	list_append(&sorted, list);
	list_sort(&sorted);
	for (size_t i = 0; i < sorted.count; i++)
		if (!i || !same(sorted.items[i - 1], sorted.items[i]))
			json_add_string(array, NULL, sorted.items[i]);
	return array;
}

/*
 * Returns the options in a canonical form, which does not depend on their order or spelling. It
 * includes nothing that is read from the template or the scope, since those may change. Any change
 * to this form would change every server's name, and so hide its existing sandboxes from it.
 */
static struct json *describe_options(const struct server_options *options,
				     const struct json *changes, const struct json *policy_file)
{
	const struct create_options *create = &options->create;
	const struct resources *size = &create->params.resources;
	struct json *all = json_copy(changes);
	autolist struct list secrets = { 0 };

	json_list(changes, "secrets", &secrets);
	json_put(all, "secrets", sorted_unique_array(&secrets));
	json_add_string(all, "template", options->template ? options->template : DEFAULT_TEMPLATE);
	json_add_string(all, "scope", scope_text(&create->params.scope));
	json_add_number(all, "cpus", size->cpus);
	json_add_number(all, "memory_bytes", size->memory_bytes);
	json_add_number(all, "disk_bytes", size->disk_bytes);
	json_put(all, "policy", json_copy(policy_file));
	json_add(all, "allow", sorted_unique_array(&create->allowed));
	json_add(all, "deny", sorted_unique_array(&create->denied));
	if (create->exempt.count)
		json_add(all, "no_intercept", sorted_unique_array(&create->exempt));
	if (create->ask_seconds)
		json_add_number(all, "ask_seconds", create->ask_seconds);
	json_add_number(all, "max_sandboxes", options->max_sandboxes);
	json_add_number(all, "max_output", options->max_output);
	json_add_number(all, "timeout_ms", options->timeout_ms);
	json_add_number(all, "max_timeout_ms", options->max_timeout_ms);
	for (size_t i = 0; i < COUNT(caller_variables); i++) {
		const char *value = getenv(caller_variables[i]);

		if (value && *value)
			json_add_string(all, caller_variables[i], value);
	}
	json_sort_keys(all);
	return all;
}

int server_choose_name(struct server *server, const struct json *changes,
		       const struct json *policy_file, struct error *err)
{
	autojson struct json *options = describe_options(server->options, changes, policy_file);
	autobuf struct buf text = { 0 };
	uint8_t bytes[NAME_DIGITS / 2];
	char digest[DIGEST_SIZE];

	random_bytes(bytes, sizeof bytes);
	hex_encode(server->instance, bytes, sizeof bytes);
	json_write(&text, options);
	if (digest_of_text(buf_string(&text), digest, err) < 0)
		return -1;
	digest[NAME_DIGITS] = '\0';
	stpcpy(stpcpy(server->name, NAME_PREFIX),
	       server->options->ephemeral ? server->instance : digest);
	return 0;
}

bool server_owns(const struct server *server, const char *name, const char *scope)
{
	return starts_with(name, server->name) && name[NAME_LENGTH] == '-' &&
	       same(scope, scope_text(&server->caller.scope));
}
