/*
 * The DNS names under which a domain publishes its services, such as _mongodb._tcp.example.com. A
 * rule for the domain covers their look-up. Only a fixed list of prefixes counts, because a guest
 * that could choose the prefix could send data to the domain's name servers in it.
 */
#pragma once

/* Returns the part of NAME that follows a well-known service prefix, or NULL if it has none. */
const char *service_name_domain(const char *name);
