/*
 * Answers the guest's pings. For each ping that the policy allows, the gateway sends an echo
 * request of its own, and replies to the guest when the host has replied. No byte of the guest's
 * ping leaves this host.
 */
#pragma once

/*
 * Call before drop_privileges(). Returns the raw socket on which replies arrive. If that is -1, the
 * gateway works as usual, but each ping fails with the cause in the log.
 */
int ping_relay_init(void);

/* Receives a pending ping from the guest, if there is one, and starts a flow to send it on. */
void ping_relay_accept(void);
/* Receives a pending reply, if there is one, and answers the ping that it belongs to. */
void ping_relay_receive_reply(void);
/* Call every few seconds. Stops listening for replies if no ping was sent recently. */
void ping_relay_expire(void);
