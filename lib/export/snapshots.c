#include "export/snapshots.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/create.h"
#include "sandbox/gateway.h"
#include "json/make.h"

#define LIKE_PREVIOUS "previous"
#define MAX_STATE (64 * MIB)
#define MAX_NAMES_SIZE (UINT64_C(4096) * 272)

static const struct likeness unlike = { 0 };

static void forget(struct likeness *like)
{
	if (like->name)
		close_fd(&like->fd);
	like->name = NULL;
}

void lineage_free(struct lineage *lineage)
{
	forget(&lineage->disk);
	forget(&lineage->memory);
}

static int succeed(struct likeness *like, int dir, const char *name, struct error *err)
{
	forget(like);
	*like = (struct likeness){ LIKE_PREVIOUS, file_open(dir, name, O_RDONLY, err) };
	return like->fd < 0 ? -1 : 0;
}

static int send_next(struct writer *writer, int dir, const char *name, struct likeness *like,
		     struct error *err)
{
	return image_send(writer, dir, name, like, err) < 0 ? -1 : succeed(like, dir, name, err);
}

int snapshot_send(struct writer *writer, const struct store *store, int dir, const char *name,
		  const struct snapshot *snapshot, struct lineage *lineage, struct list *kernels,
		  struct error *err)
{
	const bool saved = snapshot->has_memory, has_names = saved && file_exists(dir, NAMES_FILE);
	struct json *kit = saved ? kit_describe(store, &snapshot->machine, kernels, err) : NULL;

	if ((saved && !kit) ||
	    writer_add_json(
		    writer, PIECE_SNAPSHOT,
		    OBJECT({ "checkpoint", json_of_text(name) },
			   { "created_at", json_of_time(timestamp_parse(snapshot->created_at)) },
			   { "saved", kit }, { NAMES_FILE, json_of_truth(has_names) }),
		    err) < 0 ||
	    (saved && kit_send(writer, store, &snapshot->machine, kernels, err) < 0) ||
	    send_next(writer, dir, "disk", &lineage->disk, err) < 0)
		return -1;
	if (saved && (send_next(writer, dir, "memory", &lineage->memory, err) < 0 ||
		      image_send(writer, dir, "vmstate", &unlike, err) < 0))
		return -1;
	return has_names ? image_send(writer, dir, NAMES_FILE, &unlike, err) : 0;
}

static int receive(const struct arrival *arrival, int dir, const char *name, uint64_t least,
		   uint64_t most, struct likeness *like, struct error *err)
{
	if (image_receive(arrival->reader, arrival->kits->store, dir,
			  &(struct image_wish){ name, least, most, like ? *like : unlike },
			  err) < 0)
		return -1;
	return like ? succeed(like, dir, name, err) : 0;
}

static int receive_memory(struct arrival *arrival, const struct json *about, int dir, bool wanted,
			  struct error *err)
{
	const uint64_t size = arrival->size.memory_bytes;

	if (receive(arrival, dir, "memory", size, size, &arrival->lineage.memory, err) < 0 ||
	    receive(arrival, dir, "vmstate", 1, MAX_STATE, NULL, err) < 0 ||
	    (json_true(about, NAMES_FILE) &&
	     receive(arrival, dir, NAMES_FILE, 0, MAX_NAMES_SIZE, NULL, err) < 0))
		return -1;
	if (fchmodat(dir, "memory", 0444, 0) < 0 || fchmodat(dir, "vmstate", 0444, 0) < 0 ||
	    (!wanted && (unlinkat(dir, "vmstate", 0) < 0 || unlinkat(dir, "memory", 0) < 0)))
		return fail_errno(err, "its saved memory");
	return 0;
}

int snapshot_receive(struct arrival *arrival, const struct json *about, int dir,
		     struct snapshot *snapshot, struct error *err)
{
	const struct json *kit = json_get(about, "saved");
	const char *checkpoint = json_string(about, "checkpoint", NULL);
	const uint64_t size = arrival->size.disk_bytes;
	const int foreign =
		kit ? kit_receive(arrival->reader, arrival->kits, kit, &snapshot->machine, err) : 0;

	if (foreign > 0)
		error_prefix(err, "%s%s memory cannot run here", checkpoint ? checkpoint : "its",
			     checkpoint ? "'s" : "");
	if (foreign > 0 && !arrival->cold)
		return fail(err, STATUS_CONFLICT, "%s; --cold takes the disk alone", err->text);
	if (foreign > 0)
		arrival->warn("%s; only the disk is taken", err->text);
	snapshot->has_memory = kit && !foreign;
	if (!snapshot->has_memory)
		snapshot->machine = arrival->kits->here;
	COPY_INTO(snapshot->created_at, timestamp_of(json_time(about, "created_at")).text);
	if (foreign < 0 || receive(arrival, dir, "disk", size ? size : 1, size ? size : MOST_DISK,
				   &arrival->lineage.disk, err) < 0)
		return -1;
	return kit ? receive_memory(arrival, about, dir, snapshot->has_memory, err) : 0;
}
