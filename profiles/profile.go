package profiles

// A Catalog is a file of profiles.
type Catalog struct {
	Profiles []Profile
	Warnings []string
}

// A Profile is one way to run a model.
type Profile struct{ ID string }
