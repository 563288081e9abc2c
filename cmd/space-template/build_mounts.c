#include "build_mounts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/key_value.h"
#include "filestream/tree.h"
#include "ignored_settings.h"

/* The files are kept here on the disk, where the mount of /proc hides them from the command. */
#define FILES_PATH "/proc/space-mounts"
#define NAMESPACE_ARGUMENT "BUILDKIT_CACHE_MOUNT_NS"

static bool has_files(const struct step_mount *mount)
{
	return mount->options.type == RUN_MOUNT_BIND || mount->options.type == RUN_MOUNT_CACHE;
}

static bool has_origin(const struct step_mount *mount)
{
	return mount->options.type == RUN_MOUNT_BIND || *mount->options.from;
}

static char *files_path(const struct step_mounts *mounts, const struct step_mount *mount)
{
	return format_string(FILES_PATH "/%td", mount - mounts->items);
}

static void mount_free(struct step_mount *mount)
{
	run_mount_free(&mount->options);
	free_pointer(&mount->target);
	origin_close(&mount->origin);
}

void mounts_free(struct step_mounts *mounts)
{
	items_each(mount, mounts->items, mounts->count)
		mount_free(mount);
	free(mounts->items);
	*mounts = (struct step_mounts){ 0 };
}

/* Variables are expanded after the split, so that a comma in a value starts no other option. */
static int parse_flag(struct task *task, const char *text, struct step_mount *mount,
		      struct error *err)
{
	autolist struct list written = { 0 };
	autolist struct list options = { 0 };

	run_mount_split(text, &written);
	items_each(option, written.items, written.count) {
		char *expanded = task_expand(task, *option, err);

		if (!expanded)
			return -1;
		list_adopt(&options, expanded);
	}
	if (run_mount_parse(&options, &mount->options, err) < 0)
		return -1;

	const char *target = mount->options.target;

	mount->target = *target ? task_path(task, target) : copy_string("");
	if (!same(mount->target, "/"))
		return 0;
	task->is_uncertain |= task->stage->has_unknown_base && *target != '/';
	return fail(err, STATUS_INVALID,
		    "the target cannot be /; give another path, or set WORKDIR");
}

static int open_origin(struct task *task, struct step_mount *mount, struct error *err)
{
	autofree char *written = mount->options.source;

	mount->options.source = path_clean(written);
	if (origin_open(&mount->origin, task, mount->options.from, err) < 0)
		return -1;
	return origin_describe(&mount->origin,
			       &(struct origin_files){ .path = mount->options.source }, err);
}

static void describe_contents(struct step_mount *mount, struct buf *recipe)
{
	const struct run_mount *options = &mount->options;

	buf_printf(recipe, "mount %u %" PRIo64 " %" PRIu64 ":%" PRIu64 " ", options->type,
		   options->mode, options->uid, options->gid);
	recipe_add(recipe, options->id);
	recipe_add(recipe, options->source);
	recipe_add(recipe, has_origin(mount) ? origin_identity(&mount->origin) : NULL);
}

/* Like that of a step, the key includes the caller's scope, so tenants share no cache. */
static int set_cache_key(struct build *build, struct step_mount *mount, struct error *err)
{
	autobuf struct buf recipe = { 0 };

	if (!list_has(&build->used_arguments, NAMESPACE_ARGUMENT))
		list_add(&build->used_arguments, NAMESPACE_ARGUMENT);
	describe_contents(mount, &recipe);
	recipe_add(&recipe, pairs_get(&build->job->arguments, NAMESPACE_ARGUMENT));
	return recipe_key(buf_string(&recipe), mount->cache_key, err);
}

/* Returns 1 for a secret or an SSH agent that is optional and is not there. */
static int read_mount(struct task *task, const char *text, struct step_mount *mount,
		      struct error *err)
{
	const struct run_mount *options = &mount->options;

	if (parse_flag(task, text, mount, err) < 0 ||
	    (has_origin(mount) && open_origin(task, mount, err) < 0))
		return -1;
	switch (options->type) {
	case RUN_MOUNT_CACHE:
		return set_cache_key(task->build, mount, err);
	case RUN_MOUNT_SECRET:
		mount->secret = secret_use(task->build, options->id);
		if (!mount->secret && options->required)
			return fail(
				err, STATUS_INVALID,
				"the secret %1$.60s is required; add --secret id=%1$.60s,src=FILE",
				options->id);
		return !mount->secret;
	case RUN_MOUNT_SSH:
		if (options->required)
			return fail(err, STATUS_INVALID,
				    "type=ssh is not supported; pass a key with type=secret");
		ignored_add(&task->build->ignored, "RUN --mount=type=ssh (there is no SSH agent)");
		return 1;
	default:
		return 0;
	}
}

static void insert(struct step_mounts *mounts, const struct step_mount *mount)
{
	size_t at = mounts->count++;

	mounts->items = reallocate(mounts->items, mounts->count, sizeof *mounts->items);
	for (; at && strlen(mounts->items[at - 1].target) > strlen(mount->target); at--)
		mounts->items[at] = mounts->items[at - 1];
	mounts->items[at] = *mount;
}

int mounts_read(struct step_mounts *mounts, struct task *task, struct buf *recipe,
		struct error *err)
{
	const struct list *flags = &task->instruction->flags;

	mounts->build = task->build;
	items_each(flag, flags->items, flags->count) {
		struct step_mount mount = { 0 };

		if (!starts_with(*flag, "mount="))
			continue;
		task->is_uncertain = false;

		const int result = read_mount(task, strchr(*flag, '=') + 1, &mount, err);

		if (result == 0)
			insert(mounts, &mount);
		else
			mount_free(&mount);
		if (result < 0 && !task->build->error_has_line)
			error_prefix(err, "--mount");
		if (result < 0 && task_fail(task, err) < 0)
			return -1;
	}
	items_each(mount, mounts->items, mounts->count) {
		describe_contents(mount, recipe);
		buf_printf(recipe, "%d %" PRIu64 " ", mount->options.read_only,
			   mount->options.size);
		recipe_add(recipe, mount->target);
		recipe_add(recipe, mount->options.env);
	}
	return 0;
}

int mounts_lock(const struct step_mounts *mounts, struct error *err)
{
	autoclose int locks = store_open_locks(mounts->build->store, err);
	autolist struct list keys = { 0 };

	items_each(mount, mounts->items, mounts->count)
		if (mount->options.locked)
			list_add(&keys, mount->cache_key);
	/* Every build takes the locks in the same order, so no two wait for each other. */
	list_sort(&keys);
	items_each(key, keys.items, keys.count)
		if (locks < 0 || store_set_lock(locks, *key, F_WRLCK, err) < 0)
			return -1;
	return take_fd(&locks);
}

static struct tree_entry new_entry(const struct run_mount *options, mode_t type, size_t size)
{
	return (struct tree_entry){ .mode = type | (mode_t)options->mode,
				    .uid = (uid_t)options->uid,
				    .gid = (gid_t)options->gid,
				    .time_ns = realtime_ns(),
				    .size = size };
}

/* Creates PATH on the guest's disk, with the files that the mount starts with. */
static int put_files(const struct build *build, struct step_mount *mount,
		     const struct sandbox_ref *vm, const char *path, struct error *err)
{
	const struct copy_target target = { vm, path, "", "", true };
	const struct tree_entry empty_dir = new_entry(&mount->options, S_IFDIR, 0);
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	const int result = mount->options.type == RUN_MOUNT_CACHE
				   ? cache_mount_restore(build, mount->cache_key, vm, path, err)
				   : 1;

	if (result <= 0)
		return result;
	if (has_origin(mount))
		return origin_copy(&mount->origin,
				   &(struct origin_files){ .path = mount->options.source }, &target,
				   err) < 0
			       ? -1
			       : origin_finish(&mount->origin, err);
	if (copy_begin(&guest_call, &target, NULL, err) < 0)
		return -1;
	return build_vm_finish_copy(&guest_call,
				    tree_send_bytes(&guest_call.call, &empty_dir, NULL, err), err);
}

/* TYPE and ARGUMENT are operands of SERVICE_MOUNT. SECRET is null for the other types. */
static int call_mount(struct step_mount *mount, const struct sandbox_ref *vm, const char *type,
		      const char *argument, const struct buf *secret, struct error *err)
{
	const struct guest_service_request request = {
		.service = SERVICE_MOUNT,
		.operands = { mount->target, mount->options.read_only ? "ro" : "rw", type,
			      argument },
	};
	const struct tree_entry entry =
		new_entry(&mount->options, S_IFREG, secret ? secret->size : 0);
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;

	if (guest_service_begin(&guest_call, vm, &request, err) < 0)
		return -1;

	const int result =
		secret ? tree_send_bytes(&guest_call.call, &entry, secret->data, err) : 0;

	buf_wipe(&guest_call.call.out);
	return result < 0 ? guest_call_explain_error(&guest_call, err)
			  : guest_service_wait(&guest_call, NEVER, &mount->created_count, err);
}

static int attach_secret(struct step_mount *mount, const struct sandbox_ref *vm, struct list *env,
			 struct redacted_output *output, struct error *err)
{
	CLEANUP(buf_wipe) struct buf value = { 0 };
	const char *variable = mount->options.env;

	if (secret_read(mount->secret, &value, err) < 0)
		return -1;
	if (!mount->secret->is_placeholder)
		redacted_output_add(output, &value);
	if (*variable && strlen(buf_string(&value)) != value.size)
		return fail(
			err, STATUS_INVALID,
			"the secret has a NUL byte, so it cannot be a variable; use target=PATH");
	if (*variable && env_var_check(variable, buf_string(&value), err) < 0)
		return -1;
	if (*variable)
		list_adopt(env, format_string("%s=%s", variable, buf_string(&value)));
	return *mount->target ? call_mount(mount, vm, "secret", "", &value, err) : 0;
}

static int attach_files(const struct step_mounts *mounts, struct step_mount *mount,
			const struct sandbox_ref *vm, struct error *err)
{
	autofree char *path = files_path(mounts, mount);

	return put_files(mounts->build, mount, vm, path, err) < 0
		       ? -1
		       : call_mount(mount, vm, "bind", path, NULL, err);
}

static int attach_tmpfs(struct step_mount *mount, const struct sandbox_ref *vm, struct error *err)
{
	autofree char *size = format_string("%" PRIu64, mount->options.size);

	return call_mount(mount, vm, "tmpfs", mount->options.size ? size : "", NULL, err);
}

int mounts_attach(struct step_mounts *mounts, const struct sandbox_ref *vm, struct list *env,
		  struct redacted_output *output, struct error *err)
{
	items_each(mount, mounts->items, mounts->count)
		if ((mount->secret	? attach_secret(mount, vm, env, output, err)
		     : has_files(mount) ? attach_files(mounts, mount, vm, err)
					: attach_tmpfs(mount, vm, err)) < 0)
			return fail_context(err, "--mount %.200s",
					    *mount->target ? mount->target : mount->options.id);
	return 0;
}

static int call_service(const struct sandbox_ref *vm, const struct guest_service_request *request,
			struct error *err)
{
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;

	return guest_service_begin(&guest_call, vm, request, err) < 0
		       ? -1
		       : guest_service_wait(&guest_call, NEVER, NULL, err);
}

static int unmount(const struct step_mount *mount, const struct sandbox_ref *vm, struct error *err)
{
	autobuf struct buf fields = { 0 };

	field_add_number(&fields, FIELD_COUNT, mount->created_count);
	return call_service(vm,
			    &(struct guest_service_request){ .service = SERVICE_UNMOUNT,
							     .operands = { mount->target },
							     .fields = &fields },
			    err);
}

/* A cache only saves time, so a step does not fail because of it. */
static void save_cache(const struct step_mounts *mounts, const struct step_mount *mount,
		       const struct sandbox_ref *vm)
{
	autofree char *path = files_path(mounts, mount);
	struct error err;

	if (cache_mount_save(mounts->build, mount->cache_key, vm, path, &err) < 0)
		cli_warn("the cache mount %s was not saved: %s", mount->target, err.text);
}

int mounts_detach(const struct step_mounts *mounts, const struct sandbox_ref *vm, struct error *err)
{
	bool has_any_files = false;

	for (size_t i = mounts->count; i-- > 0;)
		if (*mounts->items[i].target && unmount(&mounts->items[i], vm, err) < 0)
			return -1;
	items_each(mount, mounts->items, mounts->count) {
		has_any_files |= has_files(mount);
		if (mount->options.type == RUN_MOUNT_CACHE && !mount->options.read_only)
			save_cache(mounts, mount, vm);
	}
	if (!has_any_files)
		return 0;
	return call_service(
		vm,
		&(struct guest_service_request){ .service = SERVICE_REMOVE,
						 .flags = SERVICE_DISK_ONLY | SERVICE_RECURSIVE,
						 .operands = { FILES_PATH } },
		err);
}
