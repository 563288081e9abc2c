#include "server.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "sandbox/vet.h"
#include "store/caller.h"

static void choose_name(struct server *server)
{
	uint8_t bytes[NAME_DIGITS / 2];

	random_bytes(bytes, sizeof bytes);
	COPY_INTO(server->name, NAME_PREFIX);
	hex_encode(server->name + strlen(NAME_PREFIX), bytes, sizeof bytes);
}

static int plan_sandbox(struct server *server, struct server_options *options, struct error *err)
{
	struct wishes wishes = options->create.wishes;
	const struct resources *size = &server->model.resources;

	pairs_set(&options->create.changes.labels,
		  options->keep ? LABEL "=kept" : LABEL "=" LEASHED);
	wishes.changes = server->spec = changes_from_options(&options->create.changes);
	wishes.template = options->template;
	if (sandbox_plan(&server->store, &wishes, &(struct machine){ 0 }, &server->model, err) < 0)
		return -1;
	json_add_string(server->spec, "template", server->model.template);
	json_add_bool(server->spec, "within_template", true);
	json_add_number(server->spec, "cpus", size->cpus);
	json_add_number(server->spec, "memory_bytes", size->memory_bytes);
	json_add_number(server->spec, "disk_bytes", size->disk_bytes);
	return 0;
}

static int plan_network(struct server *server, struct error *err)
{
	const struct buf *usual = &server->model.policy;
	autojson struct json *of_template =
		usual->size ? json_parse(usual->data, usual->size, err) : NULL;
	autochain struct chain chain = { 0 };
	const struct network_request request = { .store = &server->store,
						 .scope = &server->caller.scope,
						 .template_policy = of_template,
						 .within_template = true };

	if ((usual->size && !of_template) ||
	    policy_for_new_sandbox(&server->options->create, request, NULL, &server->policy, err) <
		    0)
		return -1;
	if (chain_load(&server->store, &server->caller.scope, &chain, err) < 0)
		return -1;
	return vet_reach(&chain, &server->policy, err);
}

int server_open(struct server *server, struct server_options *options, struct error *err)
{
	server->options = options;
	server->caller.scope = options->create.wishes.scope;
	choose_name(server);
	/* So that what is checked here is checked as the tools will. */
	setenv("SPACE_SCOPE", scope_text(&server->caller.scope), 1);
	if (store_open(&server->store, NULL, err) < 0 || plan_sandbox(server, options, err) < 0 ||
	    plan_network(server, err) < 0)
		return -1;
	COPY_INTO(server->caller.actor, caller_actor() ? caller_actor() : server->name);
	server->leash = store_lock(&server->store, server->name, err);
	return server->leash < 0 ? -1 : 0;
}

bool server_owns(const struct server *server, const char *name, const char *scope)
{
	return starts_with(name, server->name) && name[NAME_LENGTH] == '-' &&
	       same(scope, scope_text(&server->caller.scope));
}
