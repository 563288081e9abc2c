#include "store/file_extents.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>

#include "base/cleanup.h"
#include "base/units.h"

/*
 * This is more than twice the largest item, so a search that fills less than half of the buffer has
 * found all remaining items.
 */
#define SEARCH_BYTES (256 * KIB)

static struct file_extent decode(const struct btrfs_ioctl_search_header *header, const char *bytes)
{
	struct btrfs_file_extent_item item = { 0 };

	memcpy(&item, bytes, MIN(header->len, sizeof item));
	if (item.type == BTRFS_FILE_EXTENT_INLINE)
		return (struct file_extent){ .size = le64toh(item.ram_bytes), .is_inline = true };
	return (struct file_extent){ .offset = header->offset,
				     .size = le64toh(item.num_bytes),
				     .address = le64toh(item.disk_bytenr),
				     .whole_size = le64toh(item.disk_num_bytes),
				     .is_unwritten = item.type == BTRFS_FILE_EXTENT_PREALLOC,
				     .start = le64toh(item.offset),
				     .uncompressed_size =
					     le64toh(item.compression ? item.ram_bytes
								      : item.disk_num_bytes) };
}

int file_extents_each(int fd, uint64_t inode,
		      bool (*visit)(const struct file_extent *extent, void *context), void *context)
{
	autofree struct btrfs_ioctl_search_args_v2 *search =
		or_abort(malloc(sizeof *search + SEARCH_BYTES));
	struct btrfs_ioctl_search_header header;
	uint64_t next = 0;
	size_t at;

	do {
		search->buf_size = SEARCH_BYTES;
		search->key = (struct btrfs_ioctl_search_key){ .min_objectid = inode,
							       .max_objectid = inode,
							       .min_type = BTRFS_EXTENT_DATA_KEY,
							       .max_type = BTRFS_EXTENT_DATA_KEY,
							       .min_offset = next,
							       .max_offset = UINT64_MAX,
							       .max_transid = UINT64_MAX,
							       .nr_items = UINT32_MAX };
		if (ioctl(fd, BTRFS_IOC_TREE_SEARCH_V2, search) < 0)
			return -1;
		at = 0;
		for (uint32_t i = 0; i < search->key.nr_items; i++) {
			const char *item = (const char *)search->buf + at;

			memcpy(&header, item, sizeof header);

			const struct file_extent extent = decode(&header, item + sizeof header);

			if (!visit(&extent, context))
				return 0;
			at += sizeof header + header.len;
			next = header.offset + 1;
		}
	} while (at > SEARCH_BYTES / 2);
	return 0;
}

/* The file's own item has a generation too, but keeps it when a balance moves the extent. */
uint64_t file_extent_generation(int fd, const struct file_extent *extent)
{
	struct btrfs_ioctl_search_args search = { .key = { .tree_id = BTRFS_EXTENT_TREE_OBJECTID,
							   .min_objectid = extent->address,
							   .max_objectid = extent->address,
							   .min_type = BTRFS_EXTENT_ITEM_KEY,
							   .max_type = BTRFS_EXTENT_ITEM_KEY,
							   .min_offset = extent->whole_size,
							   .max_offset = extent->whole_size,
							   .max_transid = UINT64_MAX,
							   .nr_items = 1 } };
	struct btrfs_ioctl_search_header header;
	struct btrfs_extent_item item;

	if (ioctl(fd, BTRFS_IOC_TREE_SEARCH, &search) < 0 || !search.key.nr_items)
		return 0;
	memcpy(&header, search.buf, sizeof header);
	memcpy(&item, search.buf + sizeof header, sizeof item);
	return header.len < sizeof item ? 0 : le64toh(item.generation);
}
