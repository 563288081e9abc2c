#include "backlog.h"

#include <string.h>
#include <sys/mman.h>

#include "base/units.h"

#define PAGE 4096
#define BLOCK_SIZE (2 * MAX_CHUNK + PAGE)

/* Whole frames, in a mapping of their own, so that the guest gets back all that is dropped. */
struct block {
	struct block *next;
	size_t size, count;
	size_t memory; /* the pages that have been touched */
	char bytes[];
};

/* A steady stream goes round without a call to the kernel. */
static struct block *spare;

static struct block *block_new(void)
{
	if (spare)
		return take(spare);

	void *memory =
		mmap(NULL, BLOCK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	/* Or else a service would keep a copy of all output for as long as it runs. */
	madvise(memory, BLOCK_SIZE, MADV_DONTFORK);
	return or_abort(memory == MAP_FAILED ? NULL : memory);
}

static struct block *block_with_room(struct backlog *backlog, size_t span)
{
	struct block *block = backlog->newest;

	if (block && sizeof *block + block->size + span <= BLOCK_SIZE)
		return block;
	block = block_new();
	*(backlog->newest ? &backlog->newest->next : &backlog->oldest) = block;
	backlog->newest = block;
	backlog->memory += block->memory;
	return block;
}

void backlog_add(struct backlog *backlog, enum stream stream, const char *bytes, size_t size)
{
	const size_t span = FRAME_HEADER + size;
	struct block *block = block_with_room(backlog, span);
	const size_t touched = round_up(sizeof *block + block->size + span, PAGE);

	frame_put_header(block->bytes + block->size, (uint8_t)stream, size);
	memcpy(block->bytes + block->size + FRAME_HEADER, bytes, size);
	block->size += span;
	block->count++;
	backlog->end += span;
	backlog->count++;
	if (touched > block->memory) {
		backlog->memory += touched - block->memory;
		block->memory = touched;
	}
}

static void drop_oldest(struct backlog *backlog)
{
	struct block *block = backlog->oldest;

	backlog->oldest = block->next;
	backlog->newest = block->next ? backlog->newest : NULL;
	backlog->start += block->size;
	backlog->dropped += block->count;
	backlog->memory -= block->memory;
	*block = (struct block){ .memory = block->memory };
	if (spare)
		munmap(block, BLOCK_SIZE);
	else
		spare = block;
}

void backlog_trim(struct backlog *backlog, size_t keep, uint64_t held)
{
	for (const struct block *block; (block = backlog->oldest); drop_oldest(backlog)) {
		const uint64_t next = backlog->start + block->size;
		const uint64_t frames = backlog->count - backlog->dropped - block->count;
		/* Up to as much again is allowed for headers, which are not output. */
		const uint64_t headers =
			frames * FRAME_HEADER < keep ? frames * FRAME_HEADER : keep;

		if (next > held || backlog->end - next < keep + headers)
			return;
	}
}

void backlog_clear(struct backlog *backlog)
{
	backlog_trim(backlog, 0, UINT64_MAX);
}

static struct frame frame_in(const struct block *block, size_t offset)
{
	struct frame frame = { 0 };

	frame_peek(block->bytes + offset, block->size - offset, MAX_CHUNK, &frame);
	return frame;
}

struct frame backlog_at(const struct backlog *backlog, uint64_t position)
{
	const struct block *block = backlog->newest;
	uint64_t start = backlog->end - block->size;

	if (position < start)
		for (block = backlog->oldest, start = backlog->start;
		     position >= start + block->size; block = block->next)
			start += block->size;
	return frame_in(block, position - start);
}

uint64_t backlog_after(const struct backlog *backlog, uint64_t number)
{
	const struct block *block = backlog->oldest;
	uint64_t start = backlog->start, left = number - backlog->dropped;
	size_t offset = 0;

	for (; block && left >= block->count; block = block->next) {
		start += block->size;
		left -= block->count;
	}
	for (; block && left; left--)
		offset += FRAME_HEADER + frame_in(block, offset).size;
	return start + offset;
}
