#include "server.h"

#include <stdlib.h>

#include "base/text.h"
#include "store/caller.h"
#include "tenant/policy_check.h"
#include "volume/mount_spec.h"

/* By default, an idle sandbox is suspended. That loses nothing, and the next call wakes it. */
#define DEFAULT_IDLE_MS SECONDS(300)
/*
 * A background command, such as a web server, would keep a sandbox from ever being idle. So a
 * sandbox is also suspended after this long without a call.
 */
#define UNATTENDED_MS (6 * SECONDS(3600))

static void suspend_when_unused(struct json *spec)
{
	const struct idle_stage unattended = { UNATTENDED_MS, ACTION_SUSPEND, true };

	json_add_number(spec, "idle_ms", DEFAULT_IDLE_MS);
	idle_stage_to_json(&unattended, json_add(spec, "stages", json_new(JSON_ARRAY)));
}

static int plan_sandbox(struct server *server, struct error *err)
{
	const struct server_options *options = server->options;
	struct create_params params = options->create.params;
	const struct resources *size = &server->planned_sandbox.resources;
	autojson struct json *label = OBJECT(
		{ "labels", OBJECT({ LABEL, json_of_string(options->ephemeral ? LABEL_EPHEMERAL
									      : "kept") }) });

	json_merge(server->spec, label);
	if (!json_get(server->spec, "idle_ms"))
		suspend_when_unused(server->spec);
	params.changes = server->spec;
	params.template = options->template;
	if (sandbox_plan(&server->store, &params, &(struct vm_assets){ 0 },
			 &server->planned_sandbox, err) < 0)
		return -1;
	json_add_string(server->spec, "template", server->planned_sandbox.template);
	json_add_bool(server->spec, "within_template", true);
	json_add_number(server->spec, "cpus", size->cpus);
	json_add_number(server->spec, "memory_bytes", size->memory_bytes);
	json_add_number(server->spec, "disk_bytes", size->disk_bytes);
	return 0;
}

static int plan_network(struct server *server, const struct json *policy_file, struct error *err)
{
	const struct buf *policy_text = &server->planned_sandbox.policy;
	autojson struct json *template_policy =
		policy_text->size ? json_parse(policy_text->data, policy_text->size, err) : NULL;
	autolimitschain struct limits_chain chain = { 0 };
	const struct create_options hosts = { .allowed = server->options->create.allowed,
					      .denied = server->options->create.denied,
					      .exempt = server->options->create.exempt,
					      .ask_seconds = server->options->create.ask_seconds };
	const struct policy_request request = { .store = &server->store,
						.scope = &server->caller.scope,
						.template_policy = template_policy,
						.within_template = true };

	if ((policy_text->size && !template_policy) ||
	    policy_for_new_sandbox(&hosts, request, policy_file, &server->policy, err) < 0 ||
	    limits_chain_load(&server->store, &server->caller.scope, &chain, err) < 0)
		return -1;
	return policy_impose_ceilings(&chain, &server->policy, err);
}

static int check_volumes(const struct server *server, struct error *err)
{
	struct mount_spec spec;
	struct volume volume;

	json_each(object, json_get(server->spec, "volumes"))
		if (mount_spec_from_json(object, &spec, err) < 0 ||
		    volume_find(&server->store, spec.volume, &server->caller.scope, &volume, err) <
			    0)
			return -1;
	return 0;
}

int server_open(struct server *server, struct server_options *options, struct error *err)
{
	const char *policy_path = options->create.policy_path;
	autopolicy struct policy loaded = { 0 };

	server->options = options;
	server->caller.scope = options->create.params.scope;
	server->spec = changes_from_options(&options->create.changes);
	server->started_at = realtime_ms();
	server->liveness_lock = -1;
	/* The space programs will run in this scope, so the checks here must use the same scope. */
	setenv("SPACE_SCOPE", scope_text(&server->caller.scope), 1);
	if (store_open(&server->store, NULL, err) < 0 ||
	    (policy_path && policy_load_argument(policy_path, &loaded, err) < 0))
		return -1;

	autojson struct json *policy_file = policy_path ? policy_to_json(&loaded) : NULL;

	if (server_choose_name(server, server->spec, policy_file, err) < 0 ||
	    plan_sandbox(server, err) < 0 || check_volumes(server, err) < 0 ||
	    plan_network(server, policy_file, err) < 0)
		return -1;
	COPY_INTO(server->caller.actor, caller_actor() ? caller_actor() : server->name);
	if (!options->ephemeral)
		return 0;
	server->liveness_lock = store_lock(&server->store, server->name, err);
	return server->liveness_lock < 0 ? -1 : 0;
}
