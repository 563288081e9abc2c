/*
 * space-template: lists, creates, tags and removes templates.
 *
 * This file parses the options, opens the store and calls one of the verbs in verbs.h. After a verb
 * that may have changed a template, it asks for the pools to be refilled.
 */
#include "verbs.h"

#include "cli/key_value.h"
#include "cli/on_server.h"
#include "pool/refill.h"
#include "remote/user.h"
#include "rootfs/source.h"

#define MACHINE_OPTIONS "cpus memory disk allow deny no-intercept ask policy "

static const struct verb {
	struct verb_spec spec;
	verb_function *run;
} verbs[] = {
	{ { "ls", "", 0, 0, "quiet output" }, template_ls },
	{ { "import", "NAME[:TAG] SOURCE", 2, 2, "scope private" }, template_import },
	{ { "build", "NAME[:TAG] CONTEXT", 2, 2,
	    MACHINE_OPTIONS
	    "file target build-arg build-context secret check no-cache pull quiet scope private" },
	  template_build },
	{ { "commit", "SANDBOX NAME[:TAG]", 2, 2, "live keep-policy scope private" },
	  template_commit },
	{ { "tag", "TEMPLATE NAME[:TAG]", 2, 2, "scope private" }, template_add_tag },
	{ { "rm", "NAME[:TAG]...", 1, ANY_NUMBER, "" }, template_rm },
	{ { "set", "NAME", 1, 1,
	    MACHINE_OPTIONS "start entrypoint init ready scope private reset" },
	  template_set },
	{ { "show", "NAME", 1, 1, "" }, template_show },
	{ { "prune", "", 0, 0, "" }, template_prune },
};

#define FIELD(member) offsetof(struct job, member)

static const struct option_spec specs[] = {
	{ 'f', "file", "FILE", set_text, FIELD(file),
	  "build: read this Dockerfile (default CONTEXT/Dockerfile)" },
	{ 0, "target", "STAGE", set_text, FIELD(target),
	  "build: Dockerfile build stage to build (default the last stage)" },
	{ 0, "build-arg", "KEY[=VALUE]", add_env_var, FIELD(arguments),
	  "build: set a Dockerfile ARG" },
	{ 0, "build-context", "NAME=SOURCE", add_text, FIELD(contexts),
	  "build: make a directory or an image available to FROM and --from" },
	{ 0, "secret", "SECRET", add_text, FIELD(secrets),
	  "build: let steps use a stored secret, or id=ID,src=FILE or id=ID,env=KEY" },
	{ 0, "check", NULL, set_flag, FIELD(check),
	  "build: only report what cannot be built, and run no step" },
	{ 0, "no-cache", NULL, set_flag, FIELD(no_cache),
	  "build: run every build step, even if it is cached" },
	{ 0, "pull", NULL, set_flag, FIELD(pull),
	  "build: check the registries for changed container images" },
	{ 0, "live", NULL, set_flag, FIELD(live),
	  "commit: include the sandbox's memory and running programs" },
	{ 0, "keep-policy", NULL, set_flag, FIELD(keep_policy),
	  "commit: include the sandbox's network policy" },
	{ 0, "scope", "PATH", set_text, FIELD(scope),
	  "assign the template to this scope, and share it with the scopes below" },
	{ 0, "private", NULL, set_flag, FIELD(private),
	  "hide the template from the scopes below its own" },
	{ 0, "reset", NULL, set_flag, FIELD(reset),
	  "set: clear the template's existing defaults first" },
	{ 0 },
};

static int run_on_server(const struct verb *verb, struct job *job)
{
	autofileoffers struct file_offers offers = { 0 };

	if (verb->run == template_build)
		return template_build_on_server(job);
	if (verb->run == template_import)
		source_offer(&offers, job->operands[1]);
	return on_server_run(&(struct on_server_options){ .offers = &offers });
}

int main(int argc, char **argv)
{
	static struct job
		job = { .listing = {
				.all_fields =
					"reference,name,tag,disk_bytes,live,created_at,digest,sandbox,scope,private",
				.default_fields =
					"name,tag,disk_bytes,created_at,digest,scope,private",
			} };
	const struct cli_tool tool = {
		.name = "space-template",
		.operands = "VERB [ARGUMENT]...",
		.summary =
			"  ls                         list the templates\n"
			"  import NAME[:TAG] SOURCE   create a template from a root filesystem "
			"or a container image\n"
			"  build NAME[:TAG] CONTEXT   build a template from a Dockerfile\n"
			"  commit SANDBOX NAME[:TAG]  create a template from a sandbox\n"
			"  tag TEMPLATE NAME[:TAG]    give a template release another name or tag\n"
			"  rm NAME[:TAG]...           remove tags\n"
			"  set NAME                   change a template's default sizes, "
			"network policy and start-up\n"
			"  show NAME                  print a template's defaults\n"
			"  prune                      empty the import and build cache",
		.example = "space-template build --allow example.com toolchain:v2 .",
		.groups = { { specs, &job },
			    { vm_option_specs, &job.vm_options },
			    { startup_option_specs, &job.startup },
			    { listing_options, &job.listing } },
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.has_client_part = true,
	};
	char **operands = cli_parse(&tool, argc, argv);
	const struct verb *verb = CHOOSE_VERB(verbs, operands);
	struct error err;

	job.operands = operands + 1;
	if (user_needs_server())
		return run_on_server(verb, &job);

	const int status = store_open(&job.store, NULL, &err) < 0 ? -1 : verb->run(&job, &err);

	if (job.store.path && verb->run != template_ls && verb->run != template_show && !job.check)
		pools_request_refill(&job.store);
	return cli_finish(status < 0 ? cli_report_error(&err) : status);
}
