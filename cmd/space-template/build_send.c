/* Sends files, trees and archives from the host into the VM of a step. */
#include "build_origin.h"

#include "base/text.h"
#include "filestream/tree.h"
#include "tar_reader.h"

int copy_begin(struct guest_call *guest_call, const struct copy_target *target, const char *name,
	       struct error *err)
{
	/* A directory's own mode and owner are not copied, but --chmod applies to it. */
	const bool into = !name && !target->is_exact && !*target->mode;
	autofree char *path = format_string("%s%s", target->path,
					    into && !ends_with(target->path, "/") ? "/" : "");
	const struct copy_destination location = { path, name ? name : "", target->owner,
						   target->mode };

	return build_vm_begin_copy(guest_call, target->vm, &location, err);
}

bool copy_excludes_file(const struct ignore *excluded, const char *name)
{
	return excluded && ignore_matches(excluded, name);
}

/* Returns 1 if the file is not a tar archive. */
static int unpack(const struct tree_selection *selection, const struct copy_target *target,
		  struct error *err)
{
	const struct tree_selection members = { .top = selection->top,
						.excluded = selection->excluded };
	const struct tree_filter filter = { tree_selection_includes, &members,
					    .with_xattrs = true };
	CLEANUP(tar_reader_close) struct tar_reader reader = TAR_READER_INIT;
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	const int result = tar_reader_open(&reader, selection->top, &filter, err);

	if (result != 0)
		return result;
	if (copy_begin(&guest_call, target, NULL, err) < 0)
		return -1;
	return build_vm_finish_copy(&guest_call, tree_forward(&reader.call, &guest_call.call, err),
				    err);
}

int copy_from_host(const struct tree_selection *selection, const char *name, bool unpacks,
		   const struct copy_target *target, struct error *err)
{
	const struct tree_filter filter = { tree_selection_includes, selection,
					    .with_xattrs = true };
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	struct copy_target with_owner = *target;
	struct stat info;

	if (stat(selection->top, &info) < 0)
		return tree_failure(name, err);
	if (!S_ISDIR(info.st_mode) && *name && copy_excludes_file(selection->excluded, name))
		return 0;

	const int result = unpacks && S_ISREG(info.st_mode) ? unpack(selection, target, err) : 1;

	if (result <= 0)
		return result;
	/* An archive keeps its own owners. The owners of host files mean nothing in a guest. */
	with_owner.owner = *target->owner ? target->owner : "0:0";
	if (copy_begin(&guest_call, &with_owner, S_ISDIR(info.st_mode) ? NULL : name, err) < 0)
		return -1;
	return build_vm_finish_copy(
		&guest_call, tree_send(&guest_call.call, selection->top, false, &filter, err), err);
}

static int describe_xattrs(const char *host_path, struct buf *recipe, struct error *err)
{
	autoclose int fd = file_open(AT_FDCWD, host_path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, NULL);
	autolist struct list xattrs = { 0 };

	if (fd < 0 || xattrs_read(fd, &xattrs) < 0)
		return xattrs_failure(host_path, err);
	recipe_add_list(recipe, &xattrs);
	return 0;
}

/* PATH is below the top of the selection, and is empty or starts with '/'. */
static int describe(const struct tree_selection *selection, const char *path, struct buf *recipe,
		    struct error *err)
{
	autofree char *host_path = format_string("%s%s", selection->top, path);
	autolist struct list names = { 0 };
	autobuf struct buf contents = { 0 };
	char digest[DIGEST_SIZE];
	struct stat info;

	if (lstat(host_path, &info) < 0)
		return tree_failure(host_path, err);
	buf_printf(&contents, "%o %jx ", info.st_mode, (uintmax_t)info.st_rdev);
	if ((S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)) &&
	    describe_xattrs(host_path, &contents, err) < 0)
		return -1;
	if (S_ISLNK(info.st_mode)) {
		autofree char *target = link_target(AT_FDCWD, host_path);

		buf_add_string(&contents, target ? target : "");
	}
	if (S_ISDIR(info.st_mode) && dir_list(AT_FDCWD, host_path, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		autofree char *child = format_string("%s/%s", path, names.items[i]);

		if (!tree_selection_includes(selection, child))
			continue;
		recipe_add(&contents, names.items[i]);
		if (describe(selection, child, &contents, err) < 0)
			return -1;
	}
	if (digest_of(buf_string(&contents),
		      (const char *[]){ S_ISREG(info.st_mode) ? host_path : NULL, NULL }, digest,
		      err) < 0)
		return -1;
	recipe_add(recipe, digest);
	return 0;
}

int copy_describe(const struct tree_selection *selection, struct buf *recipe, struct error *err)
{
	return describe(selection, "", recipe, err);
}
