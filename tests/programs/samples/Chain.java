/** Spends its time in outer > inner > leaf. Run it without inlining. */
public class Chain {
    static int leaf(int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) sum = sum * 31 + i;
        return sum;
    }

    static int inner() {
        int sum = 0;
        for (int i = 0; i < 100; i++) sum += leaf(10000);
        return sum;
    }

    static int outer() {
        int sum = 0;
        for (int i = 0; i < 200; i++) sum += inner();
        return sum;
    }

    public static void main(String[] arguments) {
        System.out.println(outer());
    }
}
