/* Admission control: decides whether the host has enough memory to start another VM. */
#pragma once

#include "base/units.h"
#include "store/scope.h"
#include "store/store.h"

/* Roughly how much memory a new VM takes before its guest does any work. */
#define NEW_VM_BYTES (32 * MIB)

/*
 * Fails with STATUS_NO_CAPACITY unless SCOPE may start VMs that are expected to take BYTES. It may
 * wait up to 20 seconds for other sandboxes to be suspended.
 */
int memory_admit(const struct store *store, const struct scope *scope, uint64_t bytes,
		 struct error *err);
/*
 * As memory_admit(), for restoring the memory that is saved in DIR. Saved memory is read only as
 * the guest touches it, so its size counts only while another tenant has a VM.
 */
int memory_admit_restore(const struct store *store, const struct scope *scope, int dir,
			 struct error *err);
/* As memory_admit(), for a pre-warmed VM, which is created only while memory is plentiful. */
int memory_admit_prewarmed(const struct store *store, struct error *err);
