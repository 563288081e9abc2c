/* Writes a tree as the frames of a backup. Data that the stream already has is sent as a clone. */
#include "extent_index.h"

#include <btrfsutil.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/fs.h>

#include "store/file_extents.h"
#include "json/build.h"

struct clone {
	enum export_frame_type type;
	uint64_t offset, length, source, source_offset;
};

struct sender {
	struct writer *writer;
	const struct extent_index *earlier;
	struct extent_index *index;
	uint64_t generation; /* the last transaction that had been committed when the sending began
			      */
	uint64_t file_count;
	struct buf data;
	struct error *err;

	/* The regular file that is being sent. */
	int file;
	uint64_t size;
	bool is_written_in_place; /* so the same extent may hold other data than it did earlier */
	bool has_failed;
	struct clone pending; /* held back, in case the next range continues it */
};

static int flush_clone(struct sender *sender)
{
	const struct clone clone = sender->pending;
	autobuf struct buf numbers = { 0 };

	sender->pending.length = 0;
	export_add_number(&numbers, clone.offset);
	export_add_number(&numbers, clone.length);
	export_add_number(&numbers, clone.source);
	export_add_number(&numbers, clone.source_offset);
	return clone.length ? writer_add(sender->writer, clone.type, &numbers, sender->err) : 0;
}

static int send_clone(struct sender *sender, const struct clone *clone)
{
	struct clone *pending = &sender->pending;
	/* Within one file, a longer range could overlap its own source. */
	const bool is_own =
		clone->type == EXPORT_FRAME_CLONE && clone->source == sender->file_count;

	if (pending->length && !is_own && pending->type == clone->type &&
	    pending->source == clone->source &&
	    pending->offset + pending->length == clone->offset &&
	    pending->source_offset + pending->length == clone->source_offset) {
		pending->length += clone->length;
		return 0;
	}
	if (flush_clone(sender) < 0)
		return -1;
	*pending = *clone;
	return 0;
}

static int send_data(struct sender *sender, uint64_t offset, uint64_t end)
{
	struct buf *data = &sender->data;

	if (offset < end && flush_clone(sender) < 0)
		return -1;
	while (offset < end) {
		const size_t wanted = MIN(end - offset, EXPORT_CHUNK);

		data->size = 0;
		export_add_number(data, offset);

		const ssize_t got =
			pread(sender->file, buf_reserve(data, wanted), wanted, (off_t)offset);

		if (got <= 0) {
			errno = got ? errno : ENODATA;
			return fail_errno(sender->err, "cannot read at offset %ju",
					  (uintmax_t)offset);
		}
		data->size += (size_t)got;
		offset += (uint64_t)got;
		if (writer_add(sender->writer, EXPORT_FRAME_DATA, data, sender->err) < 0)
			return -1;
	}
	return 0;
}

static struct piece part_of(const struct piece *piece, uint64_t start, uint64_t end)
{
	struct piece part = *piece;

	part.start = start;
	part.end = end;
	part.offset += start - piece->start;
	return part;
}

static int send_piece(struct sender *sender, struct piece piece)
{
	if (piece.start == piece.end)
		return 0;

	const struct piece *own = extent_index_find(sender->index, &piece);
	const struct piece *found = own || sender->is_written_in_place
					    ? own
					    : extent_index_find(sender->earlier, &piece);

	if (!found) {
		extent_index_add(sender->index, &piece);
		return send_data(sender, piece.offset, piece.offset + piece.end - piece.start);
	}

	const struct piece common =
		part_of(&piece, MAX(piece.start, found->start), MIN(piece.end, found->end));
	const struct clone clone = { own ? EXPORT_FRAME_CLONE : EXPORT_FRAME_CLONE_EARLIER,
				     common.offset, common.end - common.start, found->file,
				     found->offset + common.start - found->start };

	if (!own)
		extent_index_add(sender->index, &common);
	if (send_piece(sender, part_of(&piece, piece.start, common.start)) < 0 ||
	    send_clone(sender, &clone) < 0)
		return -1;
	return send_piece(sender, part_of(&piece, common.end, piece.end));
}

static bool send_extent(const struct file_extent *extent, void *context)
{
	struct sender *sender = context;
	const uint64_t end = MIN(extent->offset + extent->size, sender->size);

	if (extent->offset >= end || extent->is_unwritten ||
	    !(extent->address || extent->is_inline))
		return true;

	const uint64_t generation =
		extent->is_inline ? 0 : file_extent_generation(sender->file, extent);
	/* A balance can move an extent meanwhile, and another extent can then take its address. */
	const bool is_identified = generation && generation <= sender->generation;
	/* Only whole blocks can be cloned. */
	const uint64_t length =
		is_identified ? (end - extent->offset) / EXPORT_BLOCK * EXPORT_BLOCK : 0;
	const struct piece piece = { extent->address,	     generation,	 extent->start,
				     extent->start + length, sender->file_count, extent->offset };

	sender->has_failed = send_piece(sender, piece) < 0 ||
			     send_data(sender, extent->offset + length, end) < 0;
	return !sender->has_failed;
}

static int send_contents(struct sender *sender, int file, const struct stat *info)
{
	int flags = FS_NOCOW_FL;

	ioctl(file, FS_IOC_GETFLAGS, &flags);
	sender->file = file;
	sender->size = (uint64_t)info->st_size;
	sender->is_written_in_place = flags & FS_NOCOW_FL;
	if (file_extents_each(file, info->st_ino, send_extent, sender) < 0)
		return fail_errno(sender->err, "cannot list the file's extents");
	if (sender->has_failed || flush_clone(sender) < 0)
		return -1;
	sender->file_count++;
	return 0;
}

static int send_directory(struct sender *sender, int dir, const char *prefix);

static int send_entry(struct sender *sender, int dir, const char *name, const char *path)
{
	autofree char *link = link_target(dir, name);
	autoclose int file = link ? -1 : file_open(dir, name, O_RDONLY, sender->err);
	autofree char *prefix = format_string("%s/", path);
	struct stat info;

	if ((!link && file < 0) || fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
		return fail_errno(sender->err, "%s", path);

	const bool is_regular = S_ISREG(info.st_mode);

	if (writer_add_json(
		    sender->writer, EXPORT_FRAME_FILE,
		    OBJECT({ "name", json_of_string(path) },
			   { "target", link ? json_of_string(link) : NULL },
			   { "size", is_regular ? json_of_number((uint64_t)info.st_size) : NULL },
			   { "mode", json_of_number(info.st_mode & ACCESSPERMS) },
			   { "modified", json_of_number((uint64_t)info.st_mtime) }),
		    sender->err) < 0)
		return -1;
	if (is_regular)
		return send_contents(sender, file, &info) < 0
			       ? fail_context(sender->err, "%s", path)
			       : 0;
	return link ? 0 : send_directory(sender, file, prefix);
}

static int send_directory(struct sender *sender, int dir, const char *prefix)
{
	autolist struct list names = { 0 };

	if (dir_list(dir, ".", &names, sender->err) < 0)
		return -1;
	items_each(name, names.items, names.count) {
		autofree char *path = format_string("%s%s", prefix, *name);

		if (send_entry(sender, dir, *name, path) < 0)
			return -1;
	}
	return 0;
}

int send_tree(struct writer *writer, int tree, const struct extent_index *earlier,
	      struct extent_index *index, struct error *err)
{
	struct sender sender = { .writer = writer, .earlier = earlier, .index = index, .err = err };

	/* Data that is only in the page cache has no extent yet, and would be missed. */
	if (syncfs(tree) < 0 || btrfs_util_start_sync_fd(tree, &sender.generation) ||
	    btrfs_util_wait_sync_fd(tree, sender.generation))
		return fail_errno(err, "cannot sync the store");

	const int result = send_directory(&sender, tree, "");

	buf_free(&sender.data);
	return result;
}
