/* What is done to a sandbox unasked, and when; and what it may use meanwhile. */
#pragma once

#include "json/json.h"

#define MAX_KEPT_CHECKPOINTS 1000

enum action {
	ACTION_PAUSE,
	ACTION_SUSPEND,
	ACTION_STOP,
	ACTION_DELETE,
	ACTIONS,
};

extern const char *const action_names[ACTIONS];

/* A time of 0 is never. */
struct terms {
	uint64_t idle_ms;
	enum action idle_action;
	uint64_t expires_at; /* in Unix milliseconds */
	uint64_t ttl_ms;     /* from its start, for one that has not started; never stored */
	enum action ttl_action;
	uint64_t checkpoint_ms, checkpoints_kept;
	uint64_t cpu_percent; /* of one processor; 0 for no quota */
};

extern const struct terms usual_terms;

/* Returns ACTIONS for an unknown name. */
enum action action_named(const char *name);

void terms_to_json(const struct terms *terms, struct json *object);
/* Changes those that OBJECT has members for, which may include `ttl_ms`. */
void terms_update(struct terms *terms, const struct json *object);
/* Turns `ttl_ms` into a time. */
void terms_begin(struct terms *terms);
bool terms_expired(const struct terms *terms);
