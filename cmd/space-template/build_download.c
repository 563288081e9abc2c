#include "build_download.h"

#include <stdlib.h>

#include "base/process.h"
#include "base/text.h"
#include "filestream/tree.h"
#include "layout/layout.h"
#include "tool/blocked_traffic.h"
#include "tool/exec.h"

#define RECIPE "share/space/recipes/download"
#define GUEST_FILE "/download"

static int start_vm(struct build_vm *vm, const struct build *build, struct error *err)
{
	struct resources requested = build->job->vm_options.params.resources;
	autorelease struct template_release release = { 0 };
	CLEANUP(build_stage_free) struct build_stage stage = { 0 };

	if (template_find_and_pin(build->store, DEFAULT_TEMPLATE, &release, err) < 0)
		return fail_context(err, "a download needs the default template; run space-init");
	if (requested.disk_bytes < resources_default_disk(&release))
		requested.disk_bytes = 0;
	stage.path = template_release_path(release.digest);
	COPY_INTO(stage.id, release.digest);
	return resources_plan(&requested, &release, &stage.size, err) < 0
		       ? -1
		       : build_vm_start(vm, build, &stage, false, err);
}

static int run_recipe(const struct build_vm *vm, const struct remote_source *source,
		      bool keeps_git_dir, struct error *err)
{
	const struct exec_options options = { .no_input = true, .user = "root", .workdir = "/" };
	autofree char *path = installed_path(RECIPE);
	autobuf struct buf script = { 0 };
	autolist struct list argv = { 0 };

	if (file_read(AT_FDCWD, path, MAX_DOCKERFILE, &script, err) < 0)
		return -1;
	list_add_all(&argv, "/bin/sh", "-c", buf_string(&script), "download", GUEST_FILE,
		     source->url);
	if (source->is_git)
		list_add_all(&argv, source->revision, source->subdir, source->checksum,
			     keeps_git_dir ? "yes" : "no");
	if (exec_command(vm->target.store, vm->target.dir, &vm->batch.members->sandbox, &options,
			 argv.items, -1) == 0)
		return 0;
	blocked_traffic_warn(&vm->target);
	return fail(err, STATUS_FAILED, "the download failed");
}

static int receive_file(const struct build_vm *vm, const char *path, struct error *err)
{
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	struct agent_call *call = &guest_call.call;
	struct frame top = { 0 };

	/* Only peek at the entry. It stays in the buffer for tree_receive(). */
	if (guest_service_begin(&guest_call, &vm->target,
				&(struct guest_service_request){ .service = SERVICE_SEND,
								 .operands = { GUEST_FILE } },
				err) < 0 ||
	    stream_next(call, &top, NEVER, err) < 0)
		return -1;

	const uint64_t size = field_number(&top, FIELD_SIZE);

	if (!S_ISREG(field_number(&top, FIELD_MODE)) ||
	    size > vm->batch.members->sandbox.resources.disk_bytes)
		return protocol_violation(err);
	call->received_bytes = 0;
	call->max_bytes = size + BYTES_CHARGED_PER_ENTRY;
	if (require_free_space(vm->target.store, size, err) < 0)
		return -1;
	return tree_receive(call, &(struct tree_destination){ .path = path }, err);
}

int download_fetch(struct download *download, const struct build *build, bool keeps_git_dir,
		   struct error *err)
{
	const struct remote_source *source = &download->source;
	CLEANUP(build_vm_close) struct build_vm vm = { 0 };

	if (download->path)
		return 0;
	if (staging_open(&download->staging, build->store, NULL, err) < 0)
		return -1;
	download->path = format_string("%s/" DOWNLOAD_FILE, download->staging.path);
	if (start_vm(&vm, build, err) < 0 || run_recipe(&vm, source, keeps_git_dir, err) < 0 ||
	    receive_file(&vm, download->path, err) < 0 ||
	    digest_of("", ARGV(download->path), download->digest, err) < 0)
		return -1;
	if (!source->is_git && *source->checksum && !same(source->checksum, download->digest))
		return fail(err, STATUS_INVALID,
			    "the download does not match --checksum; its digest is sha256:%s",
			    download->digest);
	return 0;
}

void download_free(struct download *download)
{
	remote_source_free(&download->source);
	staging_close(&download->staging);
	free_pointer(&download->path);
}
