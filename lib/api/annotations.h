/*
 * What the API server keeps in a sandbox's annotations (see record/annotations.h). Anyone who may
 * change the sandbox can also change these, so a value of the wrong type counts as missing.
 */
#pragma once

#include "record/annotations.h"

/* These are only shown to clients, as the clients gave them. */
#define NAME_ANNOTATION "name"
#define METADATA_ANNOTATION "metadata"
#define RESOURCES_ANNOTATION "resources"
#define E2B_ANNOTATION "e2b" /* has `template`, `network` and `allow_internet_access` */

/* Maps the names of the secrets in the network policy to the IDs of their credential references. */
#define CREDENTIALS_ANNOTATION "credentials"
/* True unless an E2B client has paused the sandbox without its memory. */
#define EXPECTS_MEMORY_ANNOTATION "e2b_expects_memory"
/* The time at which a resume through E2B's API last had to repair the disk. */
#define REPAIRED_ANNOTATION "e2b_disk_repaired_at"

/* The rest decide what a caller without an API token may do. */

#define WAKE_ON_ANNOTATION "wake_on"

/* The uses that wake a sandbox. `access` is any use, and so includes commands. */
struct wake_triggers {
	bool access, command;
	bool is_set; /* false for a sandbox that was not created through an API */
};

struct wake_triggers wake_triggers_load(const struct json *annotations);
/* Returns a value for WAKE_ON_ANNOTATION. */
struct json *wake_triggers_to_json(struct wake_triggers triggers);

/* True if all ports are public, except the closed ports. */
#define PUBLIC_PORTS_ANNOTATION UNINHERITED_PREFIX "public_ports"
/* Followed by a port number, this names the annotation with that port's exposure. */
#define PORT_ANNOTATION UNINHERITED_PREFIX "port:"

enum port_visibility {
	PORT_PRIVATE, /* needs a link or a token */
	PORT_PUBLIC,
};

enum port_state {
	PORT_OPEN,
	PORT_CLOSED, /* refused even with a link or a token */
};

struct port_exposure {
	uint64_t port;
	char protocol[8];
	enum port_visibility visibility;
	enum port_state state;
	uint64_t created_at, updated_at; /* in Unix milliseconds */
	bool is_set;			 /* false if the port was never exposed */
};

/* A port that was never exposed is open and private. */
struct port_exposure port_exposure_load(const struct json *annotations, uint64_t port);
/* Returns the value of the exposure's annotation, whose fields are those of SPACE's API. */
struct json *port_exposure_to_json(const struct port_exposure *exposure);
