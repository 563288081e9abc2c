/*
 * The guest neither freezes its file system nor reserves the free blocks, so its reply is out of
 * date as soon as it is sent. The order of these steps makes punching a hole safe:
 *
 *   1. The candidate ranges are reflinked into a temporary file.
 *   2. The guest reports which of them are free.
 *   3. The VM is paused, so that no write is in flight.
 *   4. The free ranges that still share their extents with the temporary file are punched.
 *
 * A block that the guest has allocated since step 2 either has been written, and is no longer
 * shared, or will be written after the pause. Neither side keeps any state, so a timeout, a kill or
 * a power cut leaves nothing to undo. A guest that lies loses only blocks of its own disk.
 */
#include "hole_punch.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/fs.h>

#include "base/extent.h"
#include "guest/blockmap.h"
#include "guest/stream.h"
#include "net/netns.h"

#define REPLY_TIMEOUT SECONDS(5)
#define MAX_DATA_RANGES 65536
#define MAX_HOLES 1024
#define MAX_HOLE_SIZE (256 * MIB) /* for one fallocate(2) */
#define MAX_PAUSE_MS 200
#define ON_WAIT_INTERVAL_MS 100

struct query {
	struct supervisor *supervisor;
	const struct hole_punch *punch;
	struct agent_call call;
	bool was_paused;
};

static void query_close(struct query *query)
{
	agent_call_close(&query->call);
}

static void on_wait(void *context)
{
	const struct query *query = context;
	struct supervisor *self = query->supervisor;
	const bool keep_going =
		query->was_paused ? !watchdog_has_tripped(&self->disk_watch.watchdog)
				  : agent_should_keep_waiting(self, query->punch->started_at) &&
					    !vm_paused(self);

	if (!keep_going)
		shutdown(query->call.socket, SHUT_RDWR);
}

/* Waits in short steps, so that the agent cannot keep the supervisor from checking disk space. */
static int wait_for_bitmap(struct agent_call *call, deadline_t deadline, struct frame *answer,
			   struct error *err)
{
	while (deadline_left(deadline)) {
		if (stream_next(call, answer, deadline_in(ON_WAIT_INTERVAL_MS), err) == 0)
			return 0;
		if (err->status != STATUS_TIMED_OUT)
			return -1;
		call->on_wait(call->context);
	}
	return fail_with_cause(err, ETIMEDOUT, STATUS_TIMED_OUT, "the guest agent does not answer");
}

static int request_free_blocks(struct query *query, uint64_t request_flags, struct blockmap *map,
			       struct error *err)
{
	struct agent_call *call = &query->call;
	const deadline_t deadline = deadline_in(REPLY_TIMEOUT);
	const size_t begun = protocol_begin_request(&call->out, FRAME_FIND_FREE);
	struct frame answer = { 0 };
	uint64_t flags;

	field_add_number(&call->out, FIELD_OFFSET, map->start);
	field_add_number(&call->out, FIELD_SIZE, map->end - map->start);
	field_add_number(&call->out, FIELD_FLAGS, request_flags);
	if (query->punch->image)
		field_add_number(&call->out, FIELD_DRIVE, query->punch->image - 1);
	frame_add(&call->out, FIELD_BITMAP, map->bits, blockmap_size(map));
	frame_end(&call->out, begun);
	/* The whole request fits, so sending it never waits for the guest. */
	setsockopt(call->socket, SOL_SOCKET, SO_SNDBUF, &(int){ 2 * MAX_FRAME_DATA }, sizeof(int));
	if (agent_call_begin(call, deadline, &flags, err) < 0 ||
	    wait_for_bitmap(call, deadline, &answer, err) < 0)
		return -1;
	if (answer.type != FRAME_DATA || answer.size != blockmap_size(map))
		return protocol_violation(err);
	blockmap_intersect(map, answer.data);
	return 0;
}

/*
 * Clears the units of MAP that the guest uses. A guest that is paused for lack of disk space is
 * resumed just long enough to reply.
 */
static int keep_free_units(struct supervisor *self, const struct hole_punch *punch,
			   struct blockmap *map, struct error *err)
{
	CLEANUP(query_close)
	struct query query = {
		.supervisor = self,
		.punch = punch,
		.call = { .socket = netns_socket(self->netns, AF_INET, SOCK_STREAM, 0, err),
			  .cancel_fd = self->vmm.process.pidfd,
			  .on_wait = on_wait,
			  .context = &query },
		.was_paused = vm_paused(self),
	};

	if (query.call.socket < 0)
		return -1;
	if (!query.was_paused)
		return request_free_blocks(&query, 0, map, err);
	if (self->pause_reason)
		return fail_try_later(err, "the guest is paused");
	if (vm_set_vmm_paused(self, false, err) < 0)
		return -1;

	const int result = request_free_blocks(&query, FIND_FREE_COMMIT, map, err);

	return vm_set_vmm_paused(self, true, err) < 0 ? -1 : result;
}

/* Sets the units that hold data. If the file has too many ranges of data, the map is shortened. */
static void mark_data(int disk, struct blockmap *map)
{
	uint64_t offset = map->start;

	for (unsigned ranges = 0; offset < map->end && ranges < MAX_DATA_RANGES; ranges++) {
		const off_t start = lseek(disk, (off_t)offset, SEEK_DATA);
		const off_t end = start < 0 ? -1 : lseek(disk, start, SEEK_HOLE);

		if (end < 0)
			return;
		offset = round_up((uint64_t)end, BLOCKMAP_UNIT);
		blockmap_set(map, (uint64_t)start - (uint64_t)start % BLOCKMAP_UNIT, offset);
	}
	if (offset < map->end)
		map->end = offset;
}

/*
 * Returns a temporary file that shares the extents of the set units. If those units form more than
 * MAX_HOLES runs, the map is shortened.
 */
static int reflink_units(int dir, int disk, struct blockmap *map, struct error *err)
{
	autoclose int reference = file_open(dir, ".", O_TMPFILE | O_RDWR, err);
	uint64_t start, end = 0;

	if (reference < 0)
		return -1;
	for (unsigned holes = 1; blockmap_next_run(map, &start, &end); holes++) {
		const struct file_clone_range range = { disk, start, end - start, start };

		if (ioctl(reference, FICLONERANGE, &range) < 0)
			return fail_errno(err, "cannot reflink a range of the disk image");
		if (holes == MAX_HOLES)
			map->end = end;
	}
	return take_fd(&reference);
}

static int clear_range(uint64_t start, uint64_t end, void *map)
{
	blockmap_clear(map, start, end);
	return 0;
}

/* The VM must be paused. If MAX_PAUSE_MS runs out, the map is shortened to the finished part. */
static int punch_unchanged(struct hole_punch *punch, int reference, struct blockmap *map,
			   struct error *err)
{
	const deadline_t deadline = deadline_in(MAX_PAUSE_MS);

	for (uint64_t start, end = 0; blockmap_next_run(map, &start, &end);) {
		if (end - start > MAX_HOLE_SIZE)
			end = start + MAX_HOLE_SIZE;
		if (extent_each_difference(reference, punch->disk, start, end, clear_range, map) <
		    0)
			return fail_errno(err, "cannot compare the extents of the disk image");
		for (uint64_t from, to = start; blockmap_next_run(map, &from, &to) && from < end;) {
			to = to < end ? to : end;
			if (fallocate(punch->disk, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				      (off_t)from, (off_t)(to - from)) < 0)
				return fail_errno(err, "cannot punch a hole in the disk image");
			punch->punched_bytes += to - from;
		}
		if (!deadline_left(deadline))
			map->end = end;
	}
	return 0;
}

static int punch_free_units(struct supervisor *self, struct hole_punch *punch, struct blockmap *map,
			    struct error *err)
{
	autoclose int reference = reflink_units(self->dir, punch->disk, map, err);

	if (reference < 0 || keep_free_units(self, punch, map, err) < 0)
		return -1;
	/*
	 * A hole must not reach the host's disk before the guest's deletion does. Syncing now also
	 * shortens the pause.
	 */
	if (fdatasync(punch->disk) < 0)
		return fail_errno(err, "cannot sync the disk image");
	if (vm_paused(self))
		return punch_unchanged(punch, reference, map, err);
	if (vm_set_vmm_paused(self, true, err) < 0)
		return -1;

	const int punched = punch_unchanged(punch, reference, map, err);

	self->clock_needs_sync = true;
	return vm_set_vmm_paused(self, false, err) < 0 ? -1 : punched;
}

int hole_punch_next_range(struct supervisor *self, struct hole_punch *punch, struct error *err)
{
	const off_t data = lseek(punch->disk, (off_t)punch->offset, SEEK_DATA);

	if (data < 0)
		return errno == ENXIO ? 0 : fail_errno(err, "cannot seek in the disk image");

	autofree struct blockmap *map =
		blockmap_new((uint64_t)data - (uint64_t)data % BLOCKMAP_UNIT, punch->size_bytes);

	if (map->start == map->end)
		return 0;
	mark_data(punch->disk, map);
	/* This first query only finds out whether there is anything to do, which is rare. */
	if (keep_free_units(self, punch, map, err) < 0 ||
	    (blockmap_total(map) >= punch->min_bytes &&
	     punch_free_units(self, punch, map, err) < 0))
		return -1;
	punch->offset = map->end;
	return 1;
}
