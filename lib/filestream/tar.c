#include "filestream/tree.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/list.h"
#include "base/text.h"

#define BLOCK_SIZE (64 << 10)

static void close_archive(struct archive **archive)
{
	archive_free(*archive);
}

static void free_header(struct archive_entry **header)
{
	archive_entry_free(*header);
}

static int fail_archive(struct archive *archive, struct error *err)
{
	const char *cause = archive_error_string(archive);

	return fail_with_reason(err, REASON_HOST_FILE, STATUS_FAILED, "tar archive: %s",
				cause ? cause : "the data is damaged");
}

static int split_path(const char *path, struct list *names, struct error *err)
{
	list_split(names, path ? path : "..", "/");
	list_remove(names, ".");
	if (list_has(names, ".."))
		return fail_with_reason(err, REASON_HOST_FILE, STATUS_INVALID,
					"tar archive: the path '%.200s' leads outside the archive",
					path ? path : "");
	/* The directory that the archive is extracted into takes up the first level. */
	if (names->count >= MAX_TREE_DEPTH)
		return fail_with_reason(err, REASON_HOST_FILE, STATUS_INVALID,
					"tar archive: '%.200s' is more than %d directories deep",
					path, MAX_TREE_DEPTH - 1);
	return 0;
}

/*
 * Adds the frames that leave and enter directories, to get from the path in OPEN_DIRS to the path
 * in the first COUNT items of NAMES.
 */
static void change_directory(struct buf *out, struct list *open_dirs, const struct list *names,
			     size_t count)
{
	size_t shared = 0;

	while (shared < open_dirs->count && shared < count &&
	       same(open_dirs->items[shared], names->items[shared]))
		shared++;
	while (open_dirs->count > shared) {
		frame_add(out, FRAME_ENTRY_END, NULL, 0);
		free_pointer(&open_dirs->items[--open_dirs->count]);
	}
	for (; shared < count; shared++) {
		tree_entry_add(
			out, &(struct tree_entry){ .name = names->items[shared], .mode = S_IFDIR });
		list_add(open_dirs, names->items[shared]);
	}
}

static int read_xattrs(struct archive_entry *header, struct list *xattrs, struct error *err)
{
	const char *name;
	const void *value;
	size_t size;

	archive_entry_xattr_reset(header);
	while (archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK) {
		autofree char *prefix = format_string("%s=", name);
		bool is_repeated = false;

		/* An archive may store each attribute twice, in two dialects. */
		items_each(pair, xattrs->items, xattrs->count)
			is_repeated |= starts_with(*pair, prefix);
		if (!is_repeated && xattrs_add(xattrs, name, value, size) < 0)
			return xattrs_failure(archive_entry_pathname(header), err);
	}
	return 0;
}

static bool is_included(const struct tree_filter *filter, const struct list *names)
{
	autobuf struct buf path = { 0 };

	if (!filter || !filter->includes)
		return true;
	items_each(name, names->items, names->count)
		buf_printf(&path, "/%s", *name);
	return filter->includes(filter->context, buf_string(&path));
}

static int send_member(struct agent_call *call, struct archive *archive,
		       struct archive_entry *header, struct list *open_dirs,
		       const struct tree_filter *filter, struct error *err)
{
	const char *link = archive_entry_hardlink(header);
	const int64_t seconds = archive_entry_mtime(header);
	autolist struct list names = { 0 };
	autolist struct list linked = { 0 };
	autolist struct list xattrs = { 0 };

	if (split_path(archive_entry_pathname(header), &names, err) < 0 ||
	    (link && split_path(link, &linked, err) < 0) ||
	    (filter && filter->with_xattrs && read_xattrs(header, &xattrs, err) < 0))
		return -1;
	if (!names.count || !is_included(filter, &names))
		return 0;
	change_directory(&call->out, open_dirs, &names, names.count - 1);
	tree_entry_add(
		&call->out,
		&(struct tree_entry){
			.name = names.items[names.count - 1],
			.symlink_target = (char *)archive_entry_symlink(header),
			.hard_link = link ? (char *)link + strspn(link, "/") : NULL,
			.mode = archive_entry_mode(header),
			.uid = (uid_t)archive_entry_uid(header),
			.gid = (gid_t)archive_entry_gid(header),
			.device = archive_entry_rdev(header),
			.xattrs = xattrs,
			.time_ns = seconds > 0 ? (uint64_t)seconds * 1000000000 +
							 (uint64_t)archive_entry_mtime_nsec(header)
					       : 1,
		});
	if (S_ISDIR(archive_entry_mode(header))) {
		list_add(open_dirs, names.items[names.count - 1]);
		return tree_flush(call, err);
	}
	for (la_int64_t left =
		     !link && S_ISREG(archive_entry_mode(header)) ? archive_entry_size(header) : 0;
	     left > 0;) {
		const size_t begun = frame_begin(&call->out, FRAME_DATA);
		const size_t wanted = left < MAX_FRAME_DATA ? (size_t)left : MAX_FRAME_DATA;
		char *bytes = buf_reserve(&call->out, wanted);
		la_ssize_t got = archive_read_data(archive, bytes, wanted);

		if (got < 0)
			return fail_archive(archive, err);
		/* libarchive omits a hole at the end of a sparse file. */
		if (got == 0)
			memset(bytes, 0, wanted);
		got = got ? got : (la_ssize_t)wanted;
		left -= got;
		call->out.size += (size_t)got;
		frame_end(&call->out, begun);
		if (tree_flush(call, err) < 0)
			return -1;
	}
	frame_add(&call->out, FRAME_ENTRY_END, NULL, 0);
	return tree_flush(call, err);
}

static struct archive *new_reader(void)
{
	struct archive *archive = or_abort(archive_read_new());

	archive_read_support_format_tar(archive);
	/*
	 * Do not enable all filters. libarchive implements some by running a program, which the
	 * first bytes of a file could then trigger on the host.
	 */
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_bzip2(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_lzma(archive);
	archive_read_support_filter_lzip(archive);
	archive_read_support_filter_zstd(archive);
	archive_read_support_filter_lz4(archive);
	archive_read_support_filter_compress(archive);
	return archive;
}

bool tree_is_tar(int fd)
{
	CLEANUP(close_archive) struct archive *archive = new_reader();
	struct archive_entry *header;
	const int result = archive_read_open_fd(archive, fd, BLOCK_SIZE) == ARCHIVE_OK
				   ? archive_read_next_header(archive, &header)
				   : ARCHIVE_FATAL;

	return lseek(fd, 0, SEEK_SET) == 0 && (result == ARCHIVE_OK || result == ARCHIVE_WARN);
}

int tree_send_tar(struct agent_call *call, int fd, const struct tree_filter *filter,
		  struct error *err)
{
	CLEANUP(close_archive) struct archive *archive = new_reader();
	autolist struct list open_dirs = { 0 };
	struct archive_entry *header;
	int result;

	if (archive_read_open_fd(archive, fd, BLOCK_SIZE) != ARCHIVE_OK)
		return fail_archive(archive, err);
	tree_entry_add(&call->out, &(struct tree_entry){ .mode = S_IFDIR });
	while ((result = archive_read_next_header(archive, &header)) == ARCHIVE_OK ||
	       result == ARCHIVE_WARN)
		if (send_member(call, archive, header, &open_dirs, filter, err) < 0)
			return -1;
	if (result != ARCHIVE_EOF)
		return fail_archive(archive, err);
	change_directory(&call->out, &open_dirs, &open_dirs, 0);
	frame_add(&call->out, FRAME_ENTRY_END, NULL, 0);
	stream_add_done(&call->out, 0);
	return stream_send(call, true, err);
}

struct packer {
	struct agent_call *call;
	struct frame frame;
	struct archive *archive;
	int output; /* -1 once the archive is abandoned */
	uint64_t skipped_count;
};

static la_ssize_t write_block(struct archive *archive, void *context, const void *block,
			      size_t size)
{
	const struct packer *packer = context;

	if (write_all(packer->output, block, size) == 0)
		return (la_ssize_t)size;
	archive_set_error(archive, errno, "%s", strerror(errno));
	return -1;
}

static int write_header(struct packer *packer, const char *path, const struct tree_entry *entry,
			struct error *err)
{
	CLEANUP(free_header) struct archive_entry *header = or_abort(archive_entry_new());

	archive_entry_copy_pathname(header, path);
	archive_entry_set_mode(header, entry->mode & (S_IFMT | 0777));
	archive_entry_set_mtime(header, (time_t)(entry->time_ns / 1000000000), 0);
	archive_entry_set_size(header,
			       S_ISREG(entry->mode) ? (la_int64_t)(entry->size & INT64_MAX) : 0);
	archive_entry_set_uid(header, entry->uid);
	archive_entry_set_gid(header, entry->gid);
	archive_entry_copy_symlink(header, S_ISLNK(entry->mode) ? entry->symlink_target : NULL);
	return archive_write_header(packer->archive, header) < ARCHIVE_WARN
		       ? fail_archive(packer->archive, err)
		       : 0;
}

static int next_frame(struct packer *packer, struct error *err)
{
	return stream_next(packer->call, &packer->frame, NEVER, err);
}

static int malformed(struct error *err)
{
	return fail(err, STATUS_FAILED, "invalid data in the file transfer");
}

static int pack_contents(struct packer *packer, const char *path, uint64_t left, struct error *err)
{
	const struct frame *frame = &packer->frame;

	while (next_frame(packer, err) == 0) {
		if (frame->type != FRAME_DATA && frame->type != FRAME_ENTRY_END)
			return malformed(err);
		if (frame->type == FRAME_ENTRY_END ? left != 0 : frame->size > left)
			return fail(err, STATUS_FAILED,
				    "%.400s changed size while it was being read", path);
		if (frame->type == FRAME_ENTRY_END)
			return 0;
		left -= frame->size;
		if (archive_write_data(packer->archive, frame->data, frame->size) < 0)
			return fail_archive(packer->archive, err);
	}
	return -1;
}

static int pack(struct packer *packer, const char *path, const struct tree_entry *entry,
		size_t depth, struct error *err);

/*
 * Names must be in strictly ascending order. A name that came twice could be first a symlink and
 * then a directory, whose files would be extracted through that symlink.
 */
static int pack_children(struct packer *packer, const char *dir_path, size_t depth,
			 struct error *err)
{
	autofree char *previous_name = NULL;

	if (depth == MAX_TREE_DEPTH)
		return fail(err, STATUS_FAILED, "the tree is more than %d directories deep",
			    MAX_TREE_DEPTH);
	while (next_frame(packer, err) == 0) {
		autotreeentry struct tree_entry entry = { 0 };

		if (packer->frame.type == FRAME_ENTRY_END)
			return 0;
		if (tree_entry_read(&packer->frame, false, &entry, err) < 0)
			return -1;
		if (previous_name && strcmp(previous_name, entry.name) >= 0)
			return malformed(err);

		autofree char *path = format_string("%s/%s", dir_path, entry.name);

		if (pack(packer, path, &entry, depth + 1, err) < 0)
			return -1;
		free_pointer(&previous_name);
		previous_name = take(entry.name);
	}
	return -1;
}

/* Writes ENTRY, which has already been read, and then its contents or its children. */
static int pack(struct packer *packer, const char *path, const struct tree_entry *entry,
		size_t depth, struct error *err)
{
	if (!S_ISREG(entry->mode) && !S_ISDIR(entry->mode) && !S_ISLNK(entry->mode))
		packer->skipped_count++;
	else if (write_header(packer, path, entry, err) < 0)
		return -1;
	return S_ISDIR(entry->mode)
		       ? pack_children(packer, path, depth, err)
		       : pack_contents(packer, path, S_ISREG(entry->mode) ? entry->size : 0, err);
}

int tree_receive_tar(struct agent_call *call, int fd, const char *source_name,
		     uint64_t *skipped_count, struct error *err)
{
	struct packer packer = { .call = call, .output = fd };
	CLEANUP(close_archive) struct archive *archive = or_abort(archive_write_new());
	autotreeentry struct tree_entry top = { 0 };

	packer.archive = archive;
	archive_write_set_format_gnutar(archive);
	if (archive_write_open(archive, &packer, NULL, write_block, NULL) != ARCHIVE_OK)
		return fail_archive(archive, err);
	if (next_frame(&packer, err) < 0 || tree_entry_read(&packer.frame, true, &top, err) < 0 ||
	    pack(&packer, *source_name ? source_name : ".", &top, 0, err) < 0) {
		/* Otherwise closing would pad and terminate the archive as if it were complete. */
		packer.output = -1;
		archive_write_close(archive);
		return -1;
	}
	*skipped_count = packer.skipped_count;
	if (archive_write_close(archive) != ARCHIVE_OK)
		return fail_archive(archive, err);
	return sync_output(fd) < 0 ? tree_failure("cannot sync the tar archive", err) : 0;
}
