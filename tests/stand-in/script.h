/*
 * What the stand-in says, as words:
 *
 *   TYPE{ ... }   a frame, or inside one a field. A type is a name from protocol.h, or a number.
 *   TYPE:TEXT     the same, with these bytes. \xNN is any byte, % a number that counts up,
 *                 and *N at the end repeats it all.
 *   TYPE=NUMBER   the same, with a number, written as in C
 *   raw:TEXT      bytes with no header
 *   N( ... )      so many times; ever( ... ) has no end
 *   rest=MS       pauses
 *   hear          waits until the host has sent something
 *   deaf          reads nothing from here on
 *   fin, reset    end the connection
 *
 * After the last word it is silent.
 */
#pragma once

/* WORDS ends in NULL. Exits once the host has gone. */
_Noreturn void script_play(int socket, char *const *words);
