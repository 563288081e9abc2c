/* Ends every process, politely first, and leaves the disk clean. The host then ends the VM. */
#pragma once

void shut_down(void);
