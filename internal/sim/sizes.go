package sim

// A Size is a request's token counts.
type Size struct{ Prompt, Output int }

// usualSizes summarises the conversation trace of Azure/AzurePublicDataset (CC
// BY; Patel et al., "Splitwise", ISCA 2024). Each row is a twentieth of its
// requests, by prompt size: their mean prompt, and the mean output of each
// eighth of them.
var usualSizes = [...]struct {
	prompt  int
	outputs [8]int
}{
	{111, [...]int{13, 69, 104, 121, 137, 156, 175, 209}},
	{197, [...]int{77, 141, 162, 173, 183, 203, 217, 285}},
	{258, [...]int{15, 18, 53, 71, 89, 121, 166, 212}},
	{379, [...]int{47, 60, 66, 71, 77, 83, 91, 113}},
	{392, [...]int{67, 82, 88, 91, 95, 100, 108, 134}},
	{400, [...]int{78, 88, 92, 96, 102, 109, 121, 149}},
	{408, [...]int{79, 89, 94, 99, 104, 113, 129, 153}},
	{452, [...]int{66, 84, 90, 94, 99, 106, 119, 181}},
	{907, [...]int{50, 82, 97, 123, 363, 398, 414, 484}},
	{1004, [...]int{235, 387, 395, 398, 408, 416, 433, 520}},
	{1033, [...]int{270, 389, 396, 400, 410, 418, 435, 552}},
	{1058, [...]int{294, 390, 397, 403, 412, 423, 440, 572}},
	{1083, [...]int{284, 388, 396, 403, 413, 425, 446, 566}},
	{1112, [...]int{246, 386, 395, 400, 410, 421, 440, 574}},
	{1155, [...]int{127, 383, 395, 400, 410, 421, 439, 565}},
	{1268, [...]int{63, 130, 161, 192, 298, 395, 412, 496}},
	{1497, [...]int{47, 66, 83, 98, 120, 150, 189, 331}},
	{2304, [...]int{41, 56, 72, 83, 94, 107, 128, 168}},
	{3791, [...]int{30, 39, 46, 53, 65, 83, 111, 183}},
	{4281, [...]int{32, 41, 47, 54, 63, 74, 96, 165}},
}

// UsualSizes returns equally likely sizes that stand for chat traffic.
func UsualSizes() []Size {
	var sizes []Size
	for _, row := range usualSizes {
		for _, output := range row.outputs {
			sizes = append(sizes, Size{row.prompt, output})
		}
	}
	return sizes
}
