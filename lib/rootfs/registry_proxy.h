/*
 * The only way out of the network namespace in which skopeo pulls an image for an API client. It
 * is an HTTPS proxy without privileges, which connects only where a network policy allows. It thus
 * also covers the token servers and the redirections that a registry names.
 */
#pragma once

#include <sys/types.h>

#include "policy/policy.h"

#define REGISTRY_PROXY_URL "http://127.0.0.1:3128"

struct registry_proxy {
	pid_t pid;   /* 0 until it has started */
	int netns;   /* in which it listens at REGISTRY_PROXY_URL */
	int running; /* the proxy exits when this pipe is closed */
};

int registry_proxy_start(struct registry_proxy *proxy, const struct policy *policy,
			 struct error *err);
/* Safe to call on a zeroed struct. */
void registry_proxy_stop(struct registry_proxy *proxy);
