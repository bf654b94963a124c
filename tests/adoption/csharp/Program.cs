// Tests CLASS ARGUMENT... runs the public methods of a class, in a folder for their files.
using System.Globalization;
using System.Reflection;

// Options must not depend on how the user writes numbers.
var culture = new CultureInfo("") { NumberFormat = { NumberDecimalSeparator = ",", NegativeSign = "~" } };
CultureInfo.CurrentCulture = culture;

MethodInfo[] tests = Type.GetType(args[0], throwOnError: true)!.GetMethods(BindingFlags.Public | BindingFlags.Static);
foreach (MethodInfo test in tests)
{
    test.Invoke(null, BindingFlags.DoNotWrapExceptions, null, args[1..], null);
    Console.WriteLine($"passed: {test.Name}");
}
