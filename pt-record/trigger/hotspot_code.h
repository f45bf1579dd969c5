/* What the first bytes of a method that HotSpot has compiled say about it. */
#pragma once

#include "common/util/base.h"

/* Most calls skip the check of the receiver's class with which a method begins. Returns the offset
 * at which those calls enter. */
uint32_t hotspot_verified_entry(struct span code);
/* False for a version that calls do not enter, though the JVM's map lists it. */
bool hotspot_is_entered(struct span code);
