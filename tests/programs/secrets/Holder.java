import java.util.Scanner;

/** Keeps two lines of its input in its heap, and works on them until it is killed. */
public class Holder {
    static volatile int sum;

    public static void main(String[] arguments) {
        Scanner input = new Scanner(System.in);
        String text = input.nextLine();
        char[] data = input.nextLine().toCharArray();
        System.out.println("ready");
        while (true) {
            sum += (text + new String(data) + sum).hashCode();
        }
    }
}
