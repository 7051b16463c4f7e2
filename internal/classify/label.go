package classify

// The model's labels are the ten categories and then two kinds of turn that say
// nothing of the reply by themselves.
const (
	chat = iota
	code
	codeReview
	maths
	summarize
	translate
	factualQA
	explain
	creative
	extract
	followUp // "go on", "shorter, please"
	material // a passage or a listing with no instruction

	// NumLabels is how many labels there are.
	NumLabels
	numCategories = followUp
)

var labels = [NumLabels]string{
	"chat", "code", "code_review", "math", "summarize",
	"translate", "factual_qa", "explain", "creative", "extract",
	"follow_up", "material",
}

// Labels names the weights in a row. The first ten are the categories.
func Labels() [NumLabels]string { return labels }
