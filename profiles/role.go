package profiles

// A Role says what a profile is for.
type Role string

// The roles. Any one or two of them make a valid deployment.
const (
	Speed      Role = "speed"      // a deep draft, fastest while it is accepted
	Acceptance Role = "acceptance" // a shallow draft, which loses less when it isn't
	Baseline   Role = "baseline"   // no draft
)

// Roles lists the roles from the deepest draft to none.
func Roles() []Role { return []Role{Speed, Acceptance, Baseline} }

// UnknownDepth stands for a draft depth that was neither declared nor inferred.
const UnknownDepth = -1
