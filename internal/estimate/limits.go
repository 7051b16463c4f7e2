package estimate

// These bound memory, or are fixed by the stored format. None is tuned.
const (
	// numSizes is the classes of prompt size: two for each doubling, from smallestSize.
	numSizes     = 32
	smallestSize = 16
	// numLengths is the classes of long prompts that a drop may begin at, in the same
	// steps from longPrompt, with one more for all shorter prompts.
	numLengths = 14
	// numCapacities is the sizes that a prompt cache may have: capacitySteps for each
	// doubling, from smallestCapacity tokens. The last stands for any above 15 million.
	numCapacities    = 128
	capacitySteps    = 8
	smallestCapacity = 256
	// numCacheAges is the classes of a cached prompt's age: one for each doubling of
	// the requests that came since.
	numCacheAges = 12
	// numPauses is the classes of a conversation's pause: two for each doubling, from
	// shortestPause seconds to 17 minutes.
	numPauses     = 27
	shortestPause = 0.125
	// numDepths is the latest replies from which a backend's depth is inferred.
	numDepths = 16

	// NumVariants counts the Variants. The two after it are the prompt sizes, in
	// tokens, that tell them apart.
	NumVariants     = 12
	longContext     = 4_000
	veryLongContext = 32_000
	// numTraits is the bits of Traits that are learned. A spare one lets a further trait be
	// measured beside those in use.
	numTraits = 4

	// largestFigure is beyond any real use, and far from overflow.
	largestFigure = 1e30
	// tiny stands in for zero where that would be divided by.
	tiny = 1e-9
)
